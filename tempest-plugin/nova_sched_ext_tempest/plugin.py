"""Tell Tempest where the tests are. They have no options of their own."""

import pathlib

from tempest.test_discover import plugins


class Plugin(plugins.TempestPlugin):
    def load_tests(self) -> tuple[str, str]:
        package = pathlib.Path(__file__).resolve().parent
        return str(package / 'tests'), str(package.parent)

    def register_opts(self, conf: object) -> None:
        pass

    def get_opt_lists(self) -> list[object]:
        return []
