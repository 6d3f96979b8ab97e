import inspect
from importlib.metadata import version

import pytest

import dcm


def test_every_public_name_can_be_imported():
    assert {"run", "audit", "Screening"} <= set(dir(dcm))
    assert all(callable(getattr(dcm, name)) for name in dir(dcm))


def test_the_version_is_that_of_the_distribution():
    assert dcm.__version__ == version("dcm")


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="simulate"):
        _ = dcm.simulate


def test_every_public_function_and_class_has_an_inspectable_signature():
    members = [getattr(dcm, name) for name in dcm.__all__]
    functions = [member.__init__ if inspect.isclass(member) else member for member in members]
    signatures = [inspect.signature(function) for function in functions if inspect.isfunction(function)]
    assert sum("web3" in signature.parameters for signature in signatures) >= 6
