"""The Debian packages that ./dev package has put in build/dist, and the README's grpcurl call."""

import json

from harness import ROOT, output_of

DIST = ROOT / "build" / "dist"


def test_the_debian_packages_hold_the_programs_and_the_libraries(tmp_path):
    packages = sorted(DIST.glob("*.deb"))
    assert [package.name.split("_")[0] for package in packages] == ["libtilewire-dev", "tilewire"]
    assert "Inst tilewire" in output_of("apt-get", "install", "--simulate", *packages)
    assert "libgrpc++" in output_of("dpkg-deb", "--field", packages[1], "Depends")

    for package in packages:
        output_of("dpkg-deb", "--extract", package, tmp_path)
    assert "0.1.0" in output_of(tmp_path / "usr/bin/tilewire-server", "--version")
    assert (tmp_path / "usr/include/tilewire/client/client.h").is_file()
    assert list(tmp_path.glob("usr/lib/**/cmake/tilewire/tilewire-config.cmake"))


def test_the_grpcurl_example_works_as_printed(readme_example):
    reply = json.loads(output_of("sh", "-c", readme_example("grpcurl -plaintext")))
    assert reply["result"]["values"] == [19, 22, 43, 50]
