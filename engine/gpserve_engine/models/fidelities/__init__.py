"""A dear simulator, modelled by way of a cheaper one."""
