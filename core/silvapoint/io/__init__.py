"""Read and write point clouds, whole and in order."""

from silvapoint.io.cloud import Cloud
from silvapoint.io.formats import READABLE, WRITABLE, check_writable, read_cloud, write_cloud

__all__ = ["READABLE", "WRITABLE", "Cloud", "check_writable", "read_cloud", "write_cloud"]
