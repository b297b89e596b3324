"""Serves the console's files. They hold no data: the page asks for the admin key."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, RedirectResponse

from memsvc.errors import NotFound

_FOLDER = Path(__file__).parent / "static"
# Not from `mimetypes`, which on Windows may call a script plain text.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    path.relative_to(_FOLDER).as_posix(): path
    for path in _FOLDER.rglob("*")
    if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    # With Trusted Types and no policy, the browser refuses to parse any string as HTML.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/console")
async def console_page() -> FileResponse:
    return _serve("index.html")


@router.get("/console/")
async def console_folder() -> RedirectResponse:
    # Relative, as are the page's own links, so that a proxy may add a prefix.
    return RedirectResponse("../console")


@router.get("/console/{name:path}")
async def console_file(name: str) -> FileResponse:
    return _serve(name)


def _serve(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFound("The console has no such file.")
    path = _FILES[name]
    return FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
