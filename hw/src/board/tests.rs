use super::protocol::{checksum, request};
use super::*;

const SIGNATURE: u16 = 0xbeef;

/// Negates each lane of signed values, and takes a beat only once in `pause` cycles.
fn negator(lanes: usize, bits: u32, pause: usize) -> Module {
    Builder::elaborate(|b| {
        let data: Vec<_> = (0..lanes).map(|_| b.wire(Range::of_width(bits, true))).collect();
        let [valid, last, ready] = [(); 3].map(|()| b.wire(Range::BIT));
        b.module("negator", "negator", "", || {
            let pitch = Some(bits.next_multiple_of(8));
            let data = b.input_bus("s_axis_tdata", &data, pitch);
            let full = b.register("full", Range::BIT, Some(0));
            let open = !*full & b.counter("pause", pause, b.constant(1)).last;
            let take = b.input("s_axis_tvalid", valid) & open;
            full.set(take | *full & !b.input("m_axis_tready", ready));
            let negated =
                data.iter().map(|&lane| (b.constant(0) - lane).within(lane.range()).register_if("held", take));
            b.output_bus("m_axis_tdata", &negated.collect::<Vec<_>>(), pitch);
            b.output("m_axis_tlast", b.input("s_axis_tlast", last).register_if("last", take));
            b.output("m_axis_tvalid", *full);
            b.output("s_axis_tready", open);
        });
    })
}

fn board(design: &Module, beat_bytes: usize, frame_bytes: usize, periods: [usize; 2]) -> Simulated {
    let link = Link { period: periods[0], beat_bytes, frame_bytes, signature: SIGNATURE };
    Simulated::new(&top("board_top", design, &link), periods[1])
}

fn expect_reply(board: &mut Simulated, input: &[u8], output: &[u8]) {
    board.send(&request(input));
    assert_eq!(board.listen(4000), [output, &checksum(SIGNATURE, input, output)].concat());
}

#[test]
fn frames_cross_the_line_whatever_their_lanes_width_and_bytes() {
    let values: [i16; 6] = [0x7e, 0x7d, -1, 0x27e, -2047, 0x5e];
    let bytes = |sign: i16| values.iter().flat_map(|value| (sign * value).to_le_bytes()).collect::<Vec<_>>();
    for (lanes, pause) in [(1, 1), (2, 300), (3, 2), (6, 7)] {
        let mut board = board(&negator(lanes, 12, pause), 2 * lanes, 12, [4, 4]);
        expect_reply(&mut board, &bytes(1), &bytes(-1));
        expect_reply(&mut board, &bytes(-1), &bytes(1));
    }
    expect_reply(&mut board(&negator(1, 4, 1), 1, 1, [12, 12]), &[3], &[0xfd]);
}

#[test]
fn stray_bytes_and_part_of_a_frame_are_dropped() {
    let mut board = board(&negator(1, 8, 1), 1, 3, [4, 4]);
    board.send(&[1, 2, 3, 4, protocol::START, 9, protocol::ESCAPE]);
    expect_reply(&mut board, &[1, 2, 3], &[255, 254, 253]);
}

#[test]
fn the_hosts_rate_may_be_off_by_three_percent() {
    for host in [32, 34] {
        expect_reply(&mut board(&negator(1, 8, 1), 1, 3, [33, host]), &[0x55, 0, 0xff], &[0xab, 0, 1]);
    }
}

#[test]
fn the_board_counts_the_cycles_of_a_frame_and_goes_on_as_before() {
    let mut board = board(&negator(2, 8, 7), 2, 6, [4, 4]);
    for _ in 0..2 {
        board.send(&[protocol::START, 1, protocol::ESCAPE, protocol::COUNT]);
        let cycles = (3 * 7 * protocol::COUNTED_FRAMES as u32).to_le_bytes();
        assert_eq!(board.listen(4000), [&cycles[..], &checksum(SIGNATURE, &[], &cycles)].concat());
        expect_reply(&mut board, b"CWL\x01\x02\x03", &[189, 169, 180, 255, 254, 253]);
    }
}

#[test]
fn each_board_makes_a_clock_near_the_one_that_is_wanted() {
    let clocks = |wanted: f64| BOARDS.map(|board| (board.clock(wanted).mhz * 1e3).round() / 1e3);
    assert_eq!(clocks(100.0), [100.0, 100.0, 100.5, 100.286]);
    assert_eq!(clocks(24.0), [25.0, 25.0, 24.0, 24.0]);
    for (board, wanted) in BOARDS.iter().flat_map(|board| (10..220).map(move |mhz| (board, f64::from(mhz)))) {
        let clock = board.clock(wanted);
        assert!((clock.mhz - wanted).abs() <= 4.0 && board.clock(clock.mhz) == clock, "{} at {wanted}", board.name);
    }
}
