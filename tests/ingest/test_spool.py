import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.spool import Spool


def test_a_spool_keeps_its_ids_when_longer_ones_come():
    spool, batches = Spool(), [[b"a", b"b"], [b"longer"], [b"c"]]
    for ids in batches:
        spool.append(Batch(np.array(ids), np.zeros(len(ids), np.int64), np.zeros((len(ids), 1), np.uint8)))
    assert spool.ids(slice(0, 4)).tolist() == [b"a", b"b", b"longer", b"c"]
    assert spool.ids(np.array([2, 0])).tolist() == [b"longer", b"a"]
