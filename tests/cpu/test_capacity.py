from quickwood.cpu.caches import TYPICAL_CACHES, Cache, detect_caches
from quickwood.cpu.capacity import Load, with_last_level


def test_data_caches_are_read_from_the_system(tmp_path):
    assert detect_caches(tmp_path) == TYPICAL_CACHES
    for at, fields in enumerate([(3, "Unified", "8192K"), (1, "Instruction", "32K"), (1, "Data", "48K")]):
        (tmp_path / f"index{at}").mkdir()
        for name, value in zip(("level", "type", "size"), fields, strict=True):
            (tmp_path / f"index{at}" / name).write_text(f"{value}\n")
    assert detect_caches(tmp_path) == (Cache(1, 48 * 1024, False), Cache(3, 2**23, True))
    (tmp_path / "index0" / "size").write_text("unknown")
    assert detect_caches(tmp_path) == TYPICAL_CACHES


def test_a_given_size_replaces_the_levels_that_are_no_smaller():
    assert [it.n_bytes for it in with_last_level(TYPICAL_CACHES, 2**21)] == [2**15, 2**20, 2**21]
    assert [it.n_bytes for it in with_last_level(TYPICAL_CACHES, 2**18)] == [2**15, 2**18]


def test_only_a_working_set_beyond_the_cache_gains_from_a_larger_one():
    small, large = Load(2**10, 0, 16, 100, 8), Load(2**26, 2**22, 100, 100, 8)
    larger = with_last_level(TYPICAL_CACHES, 2**27)
    assert small.waiting_cycles(TYPICAL_CACHES, 1) == 0
    assert small.speed(larger, 1) == small.speed(TYPICAL_CACHES, 1) == small.speed(TYPICAL_CACHES, 64) / 8
    assert large.speed(larger, 1) > large.speed(TYPICAL_CACHES, 1) > large.speed(TYPICAL_CACHES, 4) / 4
