"""Getting task images onto this machine, outside any timed work."""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import tenacity
from docker.errors import APIError, NotFound
from docker.utils import parse_repository_tag
from pydantic import BaseModel, Field

from agentttc.errors import SetupError, TTCError
from agentttc.harness.containers.container import DOCKER_ERRORS, connect, require_docker
from agentttc.harness.containers.disk import has_space, require_docker_space
from agentttc.harness.files import GB, Stored

logger = logging.getLogger(__name__)

LOCAL_PREFIX = "localhost/"  # Built here, and never looked for in a registry.
IMAGES_FILE = "images.json"

# Verified's 500 images share most layers, and take up to 260 GB. containerd also keeps them packed.
_SPACE_PER_IMAGE = 0.5 * GB
_WORKING_SPACE = 2 * GB
_SPARE_SPACE = 10 * GB  # For an image that shares no layer, and for what containers write.
_FREE_SOME = "Free some space, lower --block-size or --workers, or use --remove-images"
_RATE_LIMITED = re.compile(r"toomanyrequests|too many requests|rate limit", re.IGNORECASE)
_PASSING = re.compile(r"timeout|EOF|connection reset|HTTP status: 5|Bad Gateway", re.IGNORECASE)
_LONGEST_RATE_LIMIT = 7 * 3600  # Docker Hub counts pulls over six hours.


class ImageError(TTCError):
    """One image cannot be had. Others may be."""


class Image(BaseModel):
    id: str
    digests: list[str]
    pulled_on: set[str] = set()  # The ids of the daemons where we pulled it, and so may remove it.


class ImageIndex(Stored):
    images: dict[str, Image] = Field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path) -> "ImageIndex":
        path = folder / IMAGES_FILE
        return cls.load(path) if path.exists() else cls()

    def record(self, folder: Path, name: str, image: Image) -> None:
        known = self.images.get(name)
        if known and known.id == image.id:
            image = known.model_copy(update={"pulled_on": known.pulled_on | image.pulled_on})
        if image != known:
            self.images[name] = image
            self.save(folder / IMAGES_FILE)

    def disown(self, folder: Path, name: str, daemon: str) -> None:
        """Once we have removed an image, one of that name is somebody else's."""
        self.images[name].pulled_on.discard(daemon)
        self.save(folder / IMAGES_FILE)


def find_image(name: str) -> Image | None:
    try:
        found = connect().api.inspect_image(name)
    except NotFound:
        return None
    except DOCKER_ERRORS as error:
        require_docker()
        raise ImageError(f"Docker cannot look up the image {name}: {error}") from None
    return Image(id=found["Id"], digests=found["RepoDigests"] or [])


def require_room(names: Iterable[str]) -> None:
    """Check that Docker answers, and has the space to pull and run these images."""
    space = _space_for(names)
    require_docker_space(_WORKING_SPACE + space, _FREE_SOME if space else "Free some space")


def has_room_to_spare(names: Iterable[str]) -> bool:
    return has_space(_SPARE_SPACE + 2 * _space_for(names))


def _space_for(names: Iterable[str]) -> float:
    missing = sum(not n.startswith(LOCAL_PREFIX) and not find_image(n) for n in set(names))
    return missing * _SPACE_PER_IMAGE


def ensure_image(name: str, mirror: str = "") -> Image:
    """Pull the image unless it is here. Docker keeps the layers of an interrupted pull."""
    if image := find_image(name):
        return image
    if name.startswith(LOCAL_PREFIX):
        raise ImageError(f"The local image {name} is missing. Run docker/build_offline.py again.")
    require_room([name])
    source = mirrored(name, mirror)
    is_new = not find_image(source)
    try:
        if is_new:
            _pull(source)
        if source != name:
            connect().api.tag(source, *parse_repository_tag(name))
    except DOCKER_ERRORS as error:
        require_docker()
        cause = getattr(error, "explanation", None) or error
        if "no space left" in str(cause):
            raise SetupError(f"Docker's disk is full: {cause}. {_FREE_SOME}.") from None
        raise ImageError(
            f"Cannot pull {source}: {cause}. Check the name, `docker login` and --mirror."
        ) from None
    if not (image := find_image(name)):
        raise ImageError(f"The pull of {source} ended without the image. See Docker's own log.")
    return image.model_copy(update={"pulled_on": {require_docker()["ID"]}}) if is_new else image


def pull_if_room(name: str, mirror: str) -> Image | None:
    """Ahead of need, so it must not take the space of the work under way."""
    return ensure_image(name, mirror) if has_room_to_spare([name]) else None


def remove_if_ours(name: str, recorded: Image, mirror: str) -> str:
    """Returns this daemon's id, unless it still has an image of ours by that name."""
    daemon: str = require_docker()["ID"]
    if daemon in recorded.pulled_on and (found := find_image(name)) and found.id == recorded.id:
        remove_image(name, mirror)
        return "" if find_image(name) else daemon
    return daemon


def remove_image(name: str, mirror: str = "") -> None:
    for tag in {name, mirrored(name, mirror)}:
        with suppress(APIError):  # It is gone, or somebody else's container uses it.
            connect().api.remove_image(tag)


def mirrored(name: str, mirror: str) -> str:
    """The image's name at a mirror, whose prefix replaces any registry in the name."""
    if not mirror:
        return name
    path = re.sub(r"^[^/]*[.:][^/]*/", "", name)
    return f"{re.sub('^https?://', '', mirror).rstrip('/')}/{path}"


def _give_up(state: tenacity.RetryCallState) -> bool:
    if state.outcome and _RATE_LIMITED.search(str(state.outcome.exception())):
        return state.idle_for > _LONGEST_RATE_LIMIT
    return state.attempt_number >= 4


def _announce_wait(state: tenacity.RetryCallState) -> None:
    cause = state.outcome and state.outcome.exception()
    logger.warning("Pulling %s again in %.0f s: %s", state.args[0], state.upcoming_sleep, cause)


@tenacity.retry(
    retry=tenacity.retry_if_exception(
        lambda error: bool(_RATE_LIMITED.search(str(error)) or _PASSING.search(str(error)))
    ),
    wait=tenacity.wait_exponential(multiplier=2, max=600),
    stop=_give_up,
    before_sleep=_announce_wait,
    reraise=True,
)
def _pull(name: str) -> None:
    for event in connect().api.pull(name, stream=True, decode=True):
        if "error" in event:
            raise APIError(event["error"], explanation=event["error"])
