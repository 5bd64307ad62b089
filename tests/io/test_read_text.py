"""Events and lists of times as people save them."""

# ruff: noqa: E501

import pytest
from event_files import rows
from hypothesis import given
from hypothesis import strategies as st

import evslomo
from evslomo.core import InputError, InputWarning
from evslomo.io.tables.times import read_output_times, read_times

EXPECTED = [(96, 133, 3811, -1), (7, 171, 3820, 1), (40, 9, 1_503_836, 1)]
pytestmark = pytest.mark.filterwarnings("error::evslomo.core.InputWarning")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "saved.txt"

    def save(text):
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "0.003811000 96 133 0\n0.003820001 7 171 1\n1.503836 40 9 1",
        "96,133,0,3811\r\n7,171,1,3820\r\n\r\n,,,\r\n40,9,1,1503836\r\n",
        "96\t133\t3811\t-1\r7\t171\t3820\t+1\r40\t9\t1503836\t1\r",
        "\ufeffTime (ms);X;Y;Polarity\n3,811;96;133;FALSE\n3,82;7;171;TRUE\n1503,836;40;9;True\n",
        "0,003811 96 133 off\n0,00382 7 171 on\n1,503836 40 9 on\n",
        "Take 2, 12 May\n\n# y x t [ns] p\n133 96 3811000 0\n# a note\n171 7 3820499 1\n9 40 1503835500 1\n",
        '"","t","x","y","p"\n"0","0.003811","96","133","0"\n"1","0.00382","7","171","1"\n"2","1.503836","40","9","1"',
        'note,x,y,p,timestamp_us,\n"a, b",96,133,0,3811,\n,7,171,1,3820,\nc,40,9,1,1503836,late\n',
        "  3.811e-03  9.6e+01  1.33e+02  0.0e+00\n3.82E-3 7.0 171. 1.0 # a note\n1.503836 40 9 1\n",
        "%geometry:346,260\n96, 133, 0, 3811\n7, 171, 1, 3820\n40, 9, 1, 1503836\n",
        ";3811;96;133;0\n;3820;7;171;1\n;1503836;40;9;1\n",
    ],
)  # fmt: skip
def test_forms_of_one_table(saved, text):
    assert rows(evslomo.open(saved(text))) == EXPECTED


@pytest.mark.parametrize("line", ["640 480", "%geometry:640,480", "# height=480, width=640"])
def test_a_stated_size(saved, line):
    assert evslomo.open(saved(f"{line}\n0.1 5 3 0\n0.2 2 9 1\n0.3 4 1 1\n")).events.size == (
        640,
        480,
    )


@given(st.lists(st.integers(0, 4 * 10**18), min_size=1, max_size=20), st.sampled_from(["s", "ns"]))
def test_unix_nanoseconds_lose_nothing(saved, times_ns, unit):
    cells = [f"{t // 10**9}.{t % 10**9:09d}" if unit == "s" else t for t in sorted(times_ns)]
    path = saved(f"t_{unit} x y p\n" + "".join(f"{cell} 1 2 1\n" for cell in cells))
    assert [row[2] for row in rows(evslomo.open(path))] == [
        (t + 500) // 1000 for t in sorted(times_ns)
    ]


def test_times_that_look_like_nanoseconds_are_queried(saved):
    path = saved("t x y p\n" + "".join(f"{n * 7000} 1 2 1\n" for n in range(30)))
    with pytest.warns(InputWarning, match="--time-unit ns"):
        evslomo.open(path)
    assert rows(evslomo.open(path, time_unit="ns"))[-1][2] == 203


def test_fractional_coordinates_stay(saved):
    path = saved("x y t p\n1.25 2.5 10 1\n")
    assert rows(evslomo.open(path, event_size=(4, 4))) == [(1.25, 2.5, 10, 1)]


def test_an_unclear_order_names_the_choices(saved):
    path = saved("10 11 12 1\n20 21 22 0\n30 31 32 1\n")
    with pytest.raises(InputError, match="--columns, such as t,x,y,p or x,y,t,p"):
        evslomo.open(path)
    assert rows(evslomo.open(path, columns="y,x,t,p", time_unit="ms"))[0] == (11, 10, 12_000, 1)
    with pytest.raises(InputError, match="does not fit"):
        evslomo.open(path, columns="x,y,t")


@pytest.mark.parametrize(
    "bad", ["30,1,1", "30,1,,1", "30,1,1,7", "30,1,1x,1", "30,nan,1,1", "#N/A,1,1,1"]
)
@pytest.mark.parametrize("place", [1, 3])
def test_a_bad_line_is_named(saved, bad, place):
    lines = ["t,x,y,p", "10,5,5,1", "20,4,4,0", "40,5,5,1", "50,4,4,0"]
    lines.insert(place, bad)
    with pytest.raises(InputError, match=f"Line {place + 1} of .*saved.txt .*'{bad}'"):
        evslomo.open(saved("\n".join(lines)))


def test_thousands_separators_are_not_taken_for_decimals(saved):
    with pytest.raises(InputError, match="thousands"):
        evslomo.open(saved('t,x,y,p\n"3,811",9,1,0\n"3,820",7,2,1\n'))


def test_a_line_cut_inside_its_time_is_left_out(saved):
    with pytest.warns(InputWarning, match="ends at 3820"):
        assert (
            rows(evslomo.open(saved("x,y,p,t\n96,133,0,3811\n7,171,1,3820\n40,9,1,150")))
            == EXPECTED[:2]
        )


def test_a_header_alone_is_no_events_and_prose_is_refused(saved):
    assert rows(evslomo.open(saved("t,x,y,p\n"))) == []
    with pytest.raises(InputError, match="no table of events"):
        evslomo.open(saved("Notes on take 2\n"))


@pytest.mark.parametrize(
    "text",
    [
        "0\n33333\n66667",
        "\ufeffTake 2\r\n\r\nTimestamp\r\n0\r\n33333\r\n\r\n66667\r\n",
        "# seconds\n0\n0.033333\n0.066667\n",
        "0.000000e+00\n3.333300e+04\n6.666700e+04\n",
        "0.0\n0.033333\n0.066667\n",
        "frame;Time [ms];gain\n0;0;3\n1;33,333;3\n2;66,667;4\n",
        "Time (ms)\n0\n33,333\n66,667\n",
        "frame,time\n,ms\n0,0\n1,33.333\n2,66.667\n",
        "0 us\n33333 us\n66667 us\n",
        "1\t0\n2\t33333\n3\t66667\n",
        "0 a.png\n33333 b c.png\n66667 c.png\n",
        "#timestamp [ns],filename\n0,0.png\n33333000,1.png\n66667000,2.png\n",
    ],
)
def test_forms_of_one_list(saved, text):
    assert read_times(saved(text)).tolist() == [0, 33_333, 66_667]


def test_unix_times_in_a_list_are_exact(saved):
    expected = [1_700_000_000_000_001, 1_700_000_000_033_334]
    assert read_times(saved("1700000000.000001\n1700000000.033334")).tolist() == expected
    assert read_times(saved("1700000000000001000\n1700000000033334000")).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5\n1.0\n1.5\n", "time_s or time_ms"),
        ("0\n100\noops\n300\n", "Line 3 .*oops"),
        ("0 10\n100 110\n", "2 columns"),
        ("frame,time\n0,n/a\n1,100\n2,200\n", "Line 2 .*n/a"),
        ("frame,time\n0,\n1,\n2,\n", "frame numbers"),
        ("frame,time_s\n0,\n1,\n2,\n", "frame numbers"),
        ("frame;time (ms)\n1;\n2;\n3;\n", "frame numbers"),
        ("time\n", "no times"),
        ("12:00:00.00\n12:00:00.04\n", "such as '12:00:00.04', are no plain numbers"),
        ("0,12:00:00.00\n1,12:00:00.04\n2,12:00:00.08\n", "no plain numbers"),
        ("start_ms,end_us\n1,2000\n", "differ in unit"),
        ("time_us\nn/a\n100\n200\n", "first value .*n/a"),
        ("time_us\nabout 5\n100\n200\n", "first value .*about 5"),
        ("time_us\n0\n33,333\n66,667\n", "thousands separator"),
        ("900 ms\n1 s\n", "one unit"),
        ("1e99\n", "too large"),
    ],
)
def test_unclear_lists_are_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_times(saved(text))


@given(st.text('0123456789.,;-+eE#" \t\r\ntxyp\x00', max_size=60))
def test_any_text_gives_times_or_an_error(saved, text):
    try:
        assert read_times(saved(text)).dtype == "i8"
    except InputError as error:
        assert "saved.txt" in str(error)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.0e+02\n2.0e+02\n4.0e+02\n", [100, 200, 400]),
        ("2 ms\n4 ms\n", [2000, 4000]),
        ("100.2\n200.4\n", [100, 200]),
        ("time_s\n0.01\n0.02\n", [5_010_000, 5_020_000]),
        ("Time (s)\n5.01\n5.02\n", [5_010_000, 5_020_000]),
        ("frame,time_us,time_s\n0,5000100,0.0001\n1,5000200,0.0002\n", [5_000_100, 5_000_200]),
    ],
)
def test_output_times_are_microseconds_or_seconds_from_the_first_frame(saved, text, expected):
    assert read_output_times(saved(text), [5_000_000, 5_040_000]).tolist() == expected


def test_output_times_in_seconds_need_their_header(saved):
    with pytest.raises(InputError, match="add a first line: time_s"):
        read_output_times(saved("0.01\n0.02\n"), [0, 40_000])
