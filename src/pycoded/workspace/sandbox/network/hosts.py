"""The hosts that a package manager downloads from, which one question covers.

Only whole names are listed. Code forges and cloud storage are left out even where packages come from them, since
anyone can receive data there. So are hosts that take uploads, unless they serve the packages too, as npm's and
RubyGems' do.
"""

_GROUPS = {
    "PyPI": ("pypi.org", "files.pythonhosted.org"),
    "npm": ("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"),
    "crates.io": ("index.crates.io", "static.crates.io"),
    "Go modules": ("proxy.golang.org", "sum.golang.org"),
    "RubyGems": ("rubygems.org", "index.rubygems.org"),
    "Maven Central": ("repo.maven.apache.org", "repo1.maven.org"),
    "Gradle": ("plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org", "downloads.gradle.org"),
    "NuGet": ("api.nuget.org", "globalcdn.nuget.org"),
    "Hex": ("repo.hex.pm", "builds.hex.pm"),
}


def group_of(host: str) -> tuple[str, tuple[str, ...]] | None:
    """The registry's name and all of its hosts. `host` is spelt as in a Destination."""
    return next((group for group in _GROUPS.items() if host in group[1]), None)
