"""Photos of a species from iNaturalist, whose name its community has confirmed."""

import visionkit as vk

PAGE_SIZE = 200
LAST_PAGE = 50  # the service reaches 10,000 results


def search_inaturalist(search):
    params = {"taxon_name": search.query, "quality_grade": "research", "photos": "true", "per_page": PAGE_SIZE}
    for page in range(1, LAST_PAGE + 1):
        answer = search.get(params | {"page": page})
        for observation in answer["results"]:
            # An observation's photos show the same animal, so one is enough. No licence means no reuse.
            licensed = [photo for photo in observation["photos"] if photo.get("license_code")]
            for photo in licensed[:1]:
                yield vk.Candidate(
                    url=photo["url"].replace("/square.", "/medium."),
                    page=observation.get("uri") or "",
                    author=photo.get("attribution") or "",
                    licence=photo["license_code"],
                )
        if page * PAGE_SIZE >= answer["total_results"]:
            return


INATURALIST = vk.Crawler(
    name="inaturalist",
    search=search_inaturalist,
    endpoint="https://api.inaturalist.org/v1/observations",
    description="Licensed photos of a species, from research-grade observations",
    connections=2,
)
