"""COCO Camera Traps: one JSON file of images, categories, and annotations that join them."""

import json
from collections import defaultdict

import visionkit as vk


def recognises(source):
    return source.path.suffix.lower() == ".json" and source.path.is_file()


def read(source):
    try:
        return list(entries(json.loads(source.text())))
    except (ValueError, KeyError, TypeError) as error:
        raise vk.errors.DataError(
            f"{source.path} is not a COCO Camera Traps file ({error!r}). It needs images, categories and annotations."
        ) from error


def entries(content):
    names = {category["id"]: category["name"] for category in content["categories"]}
    species = defaultdict(set)
    for annotation in content["annotations"]:
        species[annotation["image_id"]].add(names[annotation["category_id"]])
    for image in content["images"]:
        seen = species[image["id"]]
        yield vk.Entry(
            name=image["file_name"],
            label=min(seen) if len(seen) == 1 else None,  # two species in one picture are no single class
            # A camera's pictures share their background, so they must stay in one split.
            group=str(image["location"]) if "location" in image else None,
        )


CAMERA_TRAPS = vk.LabelFormat(
    name="camera-traps", recognises=recognises, read=read, description="COCO Camera Traps JSON, grouped by camera"
)
