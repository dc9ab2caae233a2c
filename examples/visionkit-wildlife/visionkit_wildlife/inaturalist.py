"""Photos of a species from iNaturalist, whose name its community has confirmed."""

import sys

import visionkit as vk

PAGE_SIZE = 200
LICENCES = ("cc0", "by", "by-sa", "by-nd", "by-nc", "by-nc-sa", "by-nc-nd")
TERMS = (
    "iNaturalist forbids training models on its data for commercial purposes, whatever a photo's licence, "
    "and asks that large amounts be taken from its open data set."
)


def search_inaturalist(search):
    codes = [code if code == "cc0" else f"cc-{code}" for code in search.licences or LICENCES if code in LICENCES]
    params = {
        "taxon_id": search.query if search.query.isdecimal() else find_taxon(search),
        "quality_grade": "research",
        "photos": "true",
        "photo_license": ",".join(codes),
        "order_by": "id",
        "order": "desc",
        "per_page": PAGE_SIZE,
    }
    print(TERMS, file=sys.stderr)
    while codes and (observations := search.get(params)["results"]):
        for observation in observations:
            # An observation's photos show the same animal, so one is enough.
            for photo in [photo for photo in observation["photos"] if is_usable(photo, codes)][:1]:
                yield vk.Candidate(
                    url=photo["url"].replace("/square.", "/medium."),
                    page=observation.get("uri") or "",
                    author=photo.get("attribution") or "",
                    licence=photo["license_code"],
                )
        params["id_below"] = observations[-1]["id"]  # Page numbers end at 10,000 results.


def find_taxon(search):
    """The service matches loosely, and offers fox squirrels for "fox". Only an exact name will do."""
    taxa = search.get({"q": search.query, "is_active": "true"}, path="taxa")["results"]
    wanted = search.query.strip().casefold()
    for key in ("name", "preferred_common_name", "matched_term"):
        if exact := [taxon for taxon in taxa if (taxon.get(key) or "").casefold() == wanted]:
            break
    if len(exact) != 1:
        offered = "; ".join(map(described, (exact or taxa)[:8])) or "none"
        raise vk.errors.CollectError(
            f"{search.query!r} is not the name of exactly one taxon. Give a scientific name or a taxon's number. "
            f"Near ones: {offered}."
        )
    print(f"{search.query!r} is {described(exact[0])}.", file=sys.stderr)
    return exact[0]["id"]


def described(taxon):
    return f"{taxon['name']!r} ({taxon.get('preferred_common_name') or taxon.get('rank')!r}, number {taxon['id']})"


def is_usable(photo, codes):
    """Each photo has its own licence. A hidden or flagged photo's address gives a placeholder."""
    flagged = any(not flag.get("resolved") for flag in photo.get("flags") or [])
    return photo.get("license_code") in codes and photo.get("url") and not photo.get("hidden") and not flagged


INATURALIST = vk.Crawler(
    name="inaturalist",
    search=search_inaturalist,
    endpoint="https://api.inaturalist.org/v1/observations",
    description="Licensed photos of a species, from research-grade observations; not for commercial training",
    connections=2,
)
