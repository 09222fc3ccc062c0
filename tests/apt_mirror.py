"""A Debian mirror on loopback."""

import functools
import hashlib
import http.server
import threading
from contextlib import contextmanager

from tests import tools


def publish(folder, suite, packages):
    """Replaces a suite. `packages` gives each name's version and the text of its files."""
    index = ""
    for name, (version, files) in packages.items():
        tree = folder / f"{suite}-{name}-{version}"
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nDescription: a test\n"
        for path, text in {"DEBIAN/control": control, **files}.items():
            (tree / path).parent.mkdir(mode=0o755, parents=True, exist_ok=True)
            (tree / path).write_text(text)
        archive = folder / f"{tree.name}.deb"
        tools.run("dpkg-deb", "--build", tree, archive)
        content = archive.read_bytes()
        index += f"{control}Filename: {archive.name}\nSize: {len(content)}\n"
        index += f"SHA256: {hashlib.sha256(content).hexdigest()}\n\n"

    listing = folder / "dists" / suite / "main/binary-amd64/Packages"
    listing.parent.mkdir(parents=True, exist_ok=True)
    listing.write_text(index)
    listing.parents[2].joinpath("Release").write_text(
        f"Codename: {suite}\nDate: Thu, 01 Jan 2026 00:00:00 UTC\nArchitectures: amd64\n"
        f"Components: main\nSHA256:\n {hashlib.sha256(index.encode()).hexdigest()} {len(index)} "
        "main/binary-amd64/Packages\n"
    )


@contextmanager
def serve(folder):
    """Yields the environment under which this folder is apt's only source. It has no signature."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        (folder / "sources.list").write_text(
            f"deb http://127.0.0.1:{server.server_port}/ stable main\n"
        )
        (folder / "apt.conf").write_text(
            f'Dir::Etc {{ SourceList "{folder}/sources.list"; SourceParts "-"; Parts "-"; }};\n'
            'Acquire::http::Proxy "DIRECT"; Acquire::AllowInsecureRepositories "true";\n'
            'APT::Get::AllowUnauthenticated "true"; APT::Sandbox::User "root";\n'
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield {"APT_CONFIG": str(folder / "apt.conf")}
        finally:
            server.shutdown()
