"""One Gaussian process: kernels, transforms and the linear algebra."""
