import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpfmodel.case import Case, CaseError, Place, expand, parse_case


def test_the_issues_case():
    case = parse_case("memcpy:512:ptr1:global4")
    assert case == Case("memcpy", 512, Place("ptr", 1), Place("global", 4))


@pytest.mark.parametrize(
    "text", ["memmove:80:stack16:self-3", "memset:9:global64:var", "memcpy:1:ptr2:const8"]
)
def test_a_case_prints_as_it_was_written(text):
    assert str(parse_case(text)) == text


def test_upper_case_and_spaces_change_nothing():
    assert parse_case(" MemCpy:8:PTR1: Global4\r\n") == parse_case("memcpy:8:ptr1:global4")


def test_a_pattern_is_the_product_of_its_fields():
    cases = list(expand("memcpy,memmove:8..512/8:ptr1:global2,global4"))
    assert len(set(cases)) == 2 * 64 * 2
    assert {case.size for case in cases} == set(range(8, 513, 8))


def test_a_pattern_pairs_operations_with_the_sources_they_take():
    cases = map(str, expand("memcpy,memset:8:ptr1:ptr1,zero"))
    assert list(cases) == ["memcpy:8:ptr1:ptr1", "memset:8:ptr1:zero"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("memcpy:512:ptr1", "OP:SIZE:DST:SRC"),
        ("memcmp:8:ptr1:ptr1", "operation 'memcmp'"),
        ("memcpy:0:ptr1:ptr1", "size 0"),
        ("memcpy:-4:ptr1:ptr1", "size '-4'"),
        ("memcpy:99999999999:ptr1:ptr1", "outside 1 to"),
        ("memcpy:9..3:ptr1:ptr1", "empty"),
        ("memcpy:1..9/0:ptr1:ptr1", "empty"),
        ("memcpy:8:ptr3:ptr1", "alignment in ptr3"),
        ("memcpy:8:const4:ptr1", "destination 'const4'"),
        ("memcpy:8:ptr1:self3", "can't take the source self3"),
        ("memset:8:ptr1:ptr1", "can't take the source ptr1"),
        ("memcpy:1..65536:ptr1,ptr2,ptr4,ptr8:ptr1,ptr2,ptr4,ptr8", "the limit is 1,000,000"),
        ("memcpy:8,9:ptr1:ptr1", "single case"),
    ],
)
def test_a_bad_case_names_its_cause(text, cause):
    with pytest.raises(CaseError, match=cause):
        parse_case(text)


PIECES = [
    "memcpy",
    "memset",
    "ptr",
    "self",
    "zero",
    "-",
    "1",
    "8",
    "..",
    "/",
    ",",
    ":",
    "²",
    "٣",
    " ",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=3), st.integers(0, 21))
def test_any_edit_gives_cases_that_read_back_or_an_error(inserted, position):
    text = "memmove:8..9:ptr1:self3"
    try:
        cases = list(expand(text[:position] + "".join(inserted) + text[position:]))
    except CaseError as error:
        assert "bad case" in str(error)
    else:
        assert cases
        assert all(parse_case(str(case)) == case for case in cases[:50])
