"""A stand-in for the parts of CloudCompare's cccorelib that the plugin uses."""


class CCVector3d:
    def __init__(self, x, y, z):
        self.x, self.y, self.z = x, y, z


class ReferenceCloud:
    def __init__(self, associatedCloud):
        self._cloud, self._rows = associatedCloud, []

    def reserve(self, n):
        return True

    def addPointIndex(self, firstIndex, lastIndex):
        if not (type(firstIndex) is type(lastIndex) is int and firstIndex < lastIndex):
            raise TypeError("addPointIndex takes a half-open range")
        self._rows.extend(range(firstIndex, lastIndex))
        return True
