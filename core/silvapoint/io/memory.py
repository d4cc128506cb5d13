"""Find out before a file is read whether the memory will do."""

from silvapoint.errors import SilvapointError

GIB = 2**30
_SURELY_FITS = GIB // 2


def require_memory(size: float, advice: str) -> None:
    if size > _SURELY_FITS:
        import psutil

        if size > (free := psutil.virtual_memory().available + psutil.swap_memory().free):
            raise SilvapointError(
                f"This needs about {size / GIB:.1f} GiB of memory, and {free / GIB:.1f} GiB are "
                f"free. {advice}"
            )
