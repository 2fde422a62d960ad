"""What a reference in a kustomization leads to: in its repository, or on an allowed host."""

from __future__ import annotations

import re
from typing import NamedTuple

from gitsync.model.files import File
from gitsync.render.document import Document
from gitsync.render.file import documents_in
from gitsync.render.job import BadReference, Job, follow
from gitsync.render.lookalikes import resembles_manifest
from gitsync.render.paths import ROOT, Paths
from gitsync.render.remote.download import NoSuchFile, allowed_url, download
from gitsync.render.remote.git import Base, open_base, plainly_names_repository
from gitsync.render.remote.hosts import Url

_REMOTE = re.compile(r"[a-z][a-z0-9+.-]*://|git::|[\w.-]+@[\w.-]+:|github\.com[/:]", re.IGNORECASE)
_MOST_REPOSITORIES = 100


class Folder(NamedTuple):
    paths: Paths
    path: str


class LocalFile(NamedTuple):
    paths: Paths
    file: File


class Download(NamedTuple):
    url: str
    content: bytes


class Locator:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._repositories = job.repositories

    def find(
        self, start: Folder, reference: str, *, file: bool, folder: bool
    ) -> Folder | LocalFile | Download:
        """`file` and `folder` say what the field takes. Raises BadReference."""
        if _REMOTE.match(reference):
            found = self._remote(reference, file=file, folder=folder)
        else:
            found = _inside(start, reference)
        if isinstance(found, Folder) and not folder:
            raise BadReference("is a folder", "name a file")
        if not isinstance(found, Folder) and not file:
            raise BadReference("is a file", "name a folder that has a kustomization.yaml")
        return found

    def _remote(self, reference: str, *, file: bool, folder: bool) -> Folder | LocalFile | Download:
        text = re.sub(r"^github\.com[/:]", "https://github.com/", reference.removeprefix("git::"))
        url = allowed_url(self._job, text)
        if file and not folder:
            return Download(url.shown, download(self._job, url))
        may_be_file = file and text == reference and not plainly_names_repository(url)
        if may_be_file and (downloaded := self._file_of_objects(url)):
            return downloaded
        base = Base.at(url)
        return _inside(Folder(self._repository(base), ROOT), base.folder)

    def _file_of_objects(self, url: Url) -> Download | None:
        if url.path.lower().endswith((".yaml", ".yml", ".json")):
            return Download(url.shown, download(self._job, url))
        floats = self._job.floats
        try:
            content = download(self._job, url)
        except NoSuchFile:
            content = b""
        first = next(documents_in(content, self._job.limits), None)
        if isinstance(first, Document) and resembles_manifest(first.value):
            return Download(url.shown, content)
        self._job.floats = floats
        return None

    def _repository(self, base: Base) -> Paths:
        key = base.repository, base.ref
        if key not in self._repositories:
            if len(self._repositories) >= _MOST_REPOSITORIES:
                why = f"is one more than the {_MOST_REPOSITORIES} remote repositories that an app may use"
                raise BadReference(why, "commit a copy")
            self._repositories[key] = Paths(open_base(self._job, base), prefix=f"{base.repository}//")
        return self._repositories[key]


def _inside(start: Folder, reference: str) -> Folder | LocalFile:
    path = follow(start.paths, start.path, reference)
    file = start.paths.file(path)
    return LocalFile(start.paths, file) if file else Folder(start.paths, path)
