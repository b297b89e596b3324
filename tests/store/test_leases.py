from memsvc.store.leases import Leases
from tests.support.processes import eventually


def test_a_lease_has_one_holder_until_it_is_released(memory):
    first, second = Leases(memory.database.backend), Leases(memory.database.backend)
    assert first.hold("work", 600)
    assert not second.hold("work", 600)
    first.release("work")
    assert second.hold("work", 600)


def test_a_lease_that_is_not_renewed_passes_on(memory):
    first, second = Leases(memory.database.backend), Leases(memory.database.backend)
    assert first.hold("work", 0.1)
    eventually(lambda: second.hold("work", 600))
    assert not first.hold("work", 0.1)
