"""./dev docs builds the site, and only if its links lead somewhere."""

import shutil
import subprocess

from harness import ROOT, output_of


def test_the_site_builds_with_the_readme_in_front(tmp_path):
    output_of(ROOT / "dev", "docs", "--site-dir", tmp_path)
    assert 'href="tutorial.html"' in (tmp_path / "index.html").read_text()
    assert (tmp_path / "proto/tilewire/v1/service.proto").is_file()


def test_a_broken_link_or_anchor_fails_the_build(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/site_hooks.py", docs)
    (docs / "index.md").write_text("# Title\n\n[a](absent.md), [b](index.md#nowhere)\n")
    settings = tmp_path / "mkdocs.yml"
    settings.write_text(f"INHERIT: {ROOT / 'mkdocs.yml'}\nnav: [index.md]\n")

    command = [ROOT / "dev", "docs", "--config-file", settings]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    warnings = [line for line in result.stderr.splitlines() if "WARNING" in line]
    assert result.returncode != 0
    assert any("absent.md" in line for line in warnings)
    assert any("#nowhere" in line for line in warnings)
