"""Today's clients and server give a release's results, together and with that release's."""

import pytest
import recordings
import scenarios
from harness import BIN
from releases import RELEASES

each_scenario = pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release in RELEASES for name in release.promises["results"]],
    ids=str,
)


@each_scenario
def test_todays_client_and_server_give_the_same_bits_and_handles(release, name, server, tmp_path):
    result = scenarios.run(name, server.address, release.folder, BIN / "tilewire", tmp_path)
    assert result == release.promises["results"][name]


@each_scenario
def test_todays_server_answers_the_released_clients_requests_alike(release, name, start_server):
    server = start_server()
    for recorded in release.calls[name]:
        answered = recordings.send(server.address, recorded.path, recorded.requests)
        assert recordings.promised_part(answered) == recordings.promised_part(recorded)


@each_scenario
def test_todays_client_understands_the_released_servers_answers(release, name, tmp_path):
    received = []

    def answer(path, requests):
        """A method's recorded answers come in order, and the last one stays."""
        received.append((path, requests))
        recorded = [call for call in release.calls[name] if call.path == path]
        if not recorded:
            return recordings.Call(path, [], [], "UNIMPLEMENTED", f"{path} is not recorded", {})
        return recorded[min(sum(seen == path for seen, _ in received), len(recorded)) - 1]

    with recordings.serving(answer) as address:
        result = scenarios.run(name, address, release.folder, BIN / "tilewire", tmp_path)
    assert result == release.promises["results"][name]
    for path, requests in received:
        assert all(recordings.has_only_released_fields(path, each) for each in requests), path
