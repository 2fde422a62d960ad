"""Kustomize is silent about an image or a patch in the app's section that matches nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from gitsync.config import AppSpec
from gitsync.model.objects import Manifest, Skipped, dig
from gitsync.render.kustomize.stage import Source
from gitsync.render.parsing import leaves

_TAG_OR_DIGEST = re.compile(r"(:[^:/@]*)?(@.*)?$")
_PLAIN_NAME = re.compile(r"[\w./:-]+")  # any other is a regular expression


def unmatched_images(app: AppSpec, built: Sequence[Manifest]) -> Iterator[Skipped]:
    entries = app.kustomize.images if app.kustomize else ()
    if not entries:
        return
    images = {str(value) for found in built for key, value in leaves(found.body) if key == "image"}
    names = images | {_TAG_OR_DIGEST.sub("", image) for image in images}
    for entry in entries:
        name = entry.get("name", "")
        if _PLAIN_NAME.fullmatch(name) and (entry.get("newName") or name) not in names:
            yield Skipped(
                app.path, f"no image is named {name}, so that entry of kustomize.images is not used"
            )


def unmatched_patches(
    app: AppSpec, sources: Iterable[Source], built: Sequence[Manifest]
) -> Iterator[Skipped]:
    """A target matches any name that an object has had, and a patch may have deleted the object."""
    patches = app.kustomize.patches if app.kustomize else ()
    if not patches:
        return
    known = {(found.body["kind"], found.body["metadata"]["name"]) for found in built}
    for source in sources:
        known |= source.generators
        for kind, declared in source.objects.items():
            known.update((kind, str(metadata.get("name"))) for metadata, _ in declared)
    # Part of a name counts, since an object may have had only some of its prefixes on the way.
    for number, patch in enumerate(patches, 1):
        kind, name = (str(dig(patch, "target", key) or "") for key in ("kind", "name"))
        if all(_PLAIN_NAME.fullmatch(text) for text in (kind, name) if text) and not any(
            kind in ("", its_kind) and name in its_name for its_kind, its_name in known
        ):
            yield Skipped(app.path, f"no object matches the target of patch {number} in kustomize.patches")
