"""Images with annotations in COCO's JSON format."""

from __future__ import annotations

import copy
import json
from typing import Any

from brazier.data._files import PathLike, as_path
from brazier.data._labelled import JointTransform, LabelledDataset, Transform
from brazier.vision.datasets._images import open_image


class CocoDetection(LabelledDataset):
    """(RGB image, list of its annotations as the file has them), in the order of the images' `ids`.

    `categories` maps a `category_id` to its name. A `bbox` is left, top, width and height.
    """

    def __init__(
        self,
        root: PathLike,
        annFile: PathLike,  # noqa: N803
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: JointTransform = None,
    ) -> None:
        super().__init__(transform, target_transform, transforms)
        self.root = as_path(root)
        try:
            content = json.loads(as_path(annFile).read_bytes())
            self._files = {image["id"]: image["file_name"] for image in content["images"]}
            self.ids = sorted(self._files)
            self.categories = {category["id"]: category["name"] for category in content.get("categories", [])}
            self._annotations: dict[Any, list[Any]] = {}
            for annotation in content.get("annotations", []):
                self._annotations.setdefault(annotation["image_id"], []).append(annotation)
        except (KeyError, TypeError, ValueError) as error:
            cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"CocoDetection: {annFile} is not a file of COCO annotations: {cause}.") from error

    def _pair(self, number: int) -> tuple[Any, list[Any]]:
        image = self.ids[number]
        # Transforms often rewrite boxes in place, which must not add up over the epochs.
        return open_image(self.root / self._files[image]), copy.deepcopy(self._annotations.get(image, []))

    def __len__(self) -> int:
        return len(self.ids)
