"""`hilum import`: copying folders, files, archives and a server's series into a source."""
