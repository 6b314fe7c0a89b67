from misstep.analyses.display import Displayed, Grid


class Tenants(Displayed):
    def _blocks(self):
        yield Grid(("tenant", ">runs"), [("客服中心", "12"), ("north", "3")])


def test_columns_line_up_after_wide_characters():
    assert str(Tenants()).splitlines() == ["  tenant    runs", "  客服中心    12", "  north        3"]
