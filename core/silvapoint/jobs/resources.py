"""Find out before a job starts whether the disk will do."""

import shutil
import tempfile
from pathlib import Path

from silvapoint.errors import SilvapointError


def require_space(folder: Path, size: float) -> None:
    """Raise unless ``size`` bytes can be written to ``folder``, which need not exist yet."""
    existing = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise SilvapointError(f"Cannot write in {existing}: {error.strerror}.") from error
    if (free := shutil.disk_usage(existing).free) < size:
        raise SilvapointError(
            f"This needs about {size / 1e6:,.0f} MB in {existing}, and {free / 1e6:,.0f} MB are "
            "free."
        )
