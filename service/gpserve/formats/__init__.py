"""Files in and out: tables, ONNX graphs and archives. None needs a server or a database."""
