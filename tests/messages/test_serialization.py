import numpy as np

from dcm.messages.serialization import pack_matrix, unpack_matrix


def test_matrix_unpacks_only_with_its_own_shape():
    matrix = np.arange(6.0).reshape(2, 3)
    packed = pack_matrix(matrix)
    assert packed[8:24] == bytes(8) + b"\0\0\0\0\0\0\xf0?"
    assert np.array_equal(unpack_matrix(packed, (2, 3)), matrix)
    for malformed in (pack_matrix(matrix.T), packed[:-1], b"", b"\xff" * 8):
        assert unpack_matrix(malformed, (2, 3)) is None
