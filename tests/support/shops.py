"""More segments than a page or a scrape holds."""

from support.project import decisions

# Women breach in the first 60 shops, by less and less. Two shops are too small to be judged.
COUNTS = {"breach": 60, "unknown": 4, "ok": 76}
CHECKS = COUNTS | {"ok": 8}  # In 68 shops one group is the reference.


def open_shops(project, **settings):
    project.configure({"attributes": {"sex": {}, "shop": {"max_values": 70}}}, **settings)
    project.policy({"min_ratio": 0.8, "each": ["shop"], "direction": "adverse"})
    events = []
    for n in range(70):
        shop, size = f"shop-{99 - n}", 3 if n >= 68 else 80
        events += decisions(n + 1 if n < 60 else size, size, sex="F", shop=shop)
        events += decisions(size, size, sex="M", shop=shop)
    project.send(*events)
