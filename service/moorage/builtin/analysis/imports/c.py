"""C and C++. The build's include path is unknown, so a header is the nearest file whose path ends with its name."""

from posixpath import dirname

from moorage.builtin.analysis.imports.project import (
    STANDARD,
    UNRESOLVED,
    Project,
    Target,
    below,
    local,
    nearest,
    third_party,
)
from moorage.builtin.analysis.model import Import

# ISO C, then POSIX and the systems' own.
_C_HEADERS = """assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign stdarg
stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn string tgmath threads time uchar wchar wctype
aio alloca dirent dlfcn endian err fcntl fnmatch ftw getopt glob grp iconv ifaddrs io langinfo libgen malloc memory
mqueue netdb poll process pthread pwd regex sched search semaphore spawn strings syslog termios unistd utime windows
winsock2 wordexp ws2tcpip"""
_CPP_HEADERS = """algorithm any array atomic barrier bit bitset charconv chrono codecvt compare complex concepts
condition_variable coroutine deque exception execution expected filesystem flat_map flat_set format forward_list fstream
functional future generator initializer_list iomanip ios iosfwd iostream istream iterator latch limits list locale map
mdspan memory memory_resource mutex new numbers numeric optional ostream print queue random ranges ratio regex
scoped_allocator semaphore set shared_mutex source_location span spanstream sstream stack stacktrace stdexcept stdfloat
stop_token streambuf string string_view syncstream system_error thread tuple type_traits typeindex typeinfo
unordered_map unordered_set utility valarray variant vector version"""
_STANDARD = {*_CPP_HEADERS.split(), *(form.format(name) for name in _C_HEADERS.split() for form in ("{}.h", "c{}"))}
_SYSTEM_FOLDERS = ("sys/", "arpa/", "net/", "netinet/", "linux/", "bits/")


def resolve(project: Project, path: str, imported: Import) -> Target:
    name = imported.module.strip("<>")
    quoted = name == imported.module
    if quoted and (beside := project.first(below(dirname(path), name))):
        return local(beside)
    if name in _STANDARD or name.startswith(_SYSTEM_FOLDERS):
        return STANDARD
    if file := nearest(path, project.ending(name)):
        return local(file)
    if quoted and ("/" not in name or name.startswith(".")):
        return UNRESOLVED
    return third_party(name.partition("/")[0].removesuffix(".h"))
