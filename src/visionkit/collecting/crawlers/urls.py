from visionkit.contracts.crawler import Crawler

URLS = Crawler(name="urls", search=lambda search: [], is_list=True)
