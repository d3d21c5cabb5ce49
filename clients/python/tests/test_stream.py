"""The client's HTTP/2 transport, without a daemon."""

from hyperframe.frame import DataFrame, GoAwayFrame, SettingsFrame

from anvil_sandbox._stream import _GoawayFilter


def test_only_goaway_frames_are_removed_wherever_the_reads_split_them():
    goaway = GoAwayFrame(last_stream_id=1, additional_data=b"stopping").serialize()
    # This payload looks like GOAWAY frames, and is too long for the length to fit one byte.
    data = DataFrame(1, goaway * 20).serialize()
    empty = SettingsFrame().serialize()
    received = data + goaway + data + goaway + empty
    for read_bytes in range(1, len(received) + 1):
        goaway_filter = _GoawayFilter()
        reads = [received[start : start + read_bytes] for start in range(0, len(received), read_bytes)]
        assert b"".join(map(goaway_filter.feed, reads)) == data + data + empty
