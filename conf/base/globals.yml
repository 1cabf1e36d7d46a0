# Where the catalog lives: a folder in the project, or any fsspec path, such as s3://bucket/plancast.
data: data
