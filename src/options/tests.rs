use super::*;
use crate::error::errno;

fn set_int(options: &mut Options, opt: Opt, value: i32) -> std::result::Result<(), i32> {
    options.set(opt, &value.to_ne_bytes()).map_err(|error| error.errno())
}

#[test]
fn every_number_finds_its_own_row() {
    for &opt in Opt::ALL {
        for name in opt.row().names {
            assert_eq!(Opt::numbered(name.family, name.number).unwrap(), opt);
        }
    }
    for &opt in ContextOpt::ALL {
        assert_eq!(ContextOpt::find(opt.row().names[0].number).unwrap(), opt);
    }
}

#[test]
fn a_refused_value_changes_nothing() {
    let mut options = Options::new(SocketType::Stream);
    assert_eq!(set_int(&mut options, Opt::Linger, -2), Err(errno::EINVAL));
    assert_eq!(set_int(&mut options, Opt::Sndhwm, 1), Err(errno::EINVAL));
    assert_eq!(set_int(&mut options, Opt::Notify, 1), Ok(()));
    assert_eq!(set_int(&mut options, Opt::RecvMode, RECV_MODE_PACKET), Err(errno::ENOTSUP));
    assert_eq!((options.linger, options.recv_mode), (-1, RECV_MODE_UNSPECIFIED));
    assert!(options.is_set(Opt::Notify));
    assert!(!options.is_set(Opt::Sndhwm) && !options.is_set(Opt::RecvMode));
}

#[test]
fn a_string_means_the_same_with_its_nul() {
    let mut options = Options::new(SocketType::Pair);
    options.set(Opt::TlsCa, b"ca.pem\0").unwrap();
    assert_eq!(options.get(Opt::TlsCa).unwrap(), Value::Text("ca.pem".into()));
    assert_eq!(options.set(Opt::TlsCa, b"ca\0.pem").unwrap_err().errno(), errno::EINVAL);
}

#[test]
fn probe_is_the_only_router_option_of_a_dealer() {
    let find = |number| Opt::find(Family::Router, number, SocketType::Dealer);
    assert_eq!(find(0x3103).unwrap(), Opt::Probe);
    assert_eq!(find(0x3106).unwrap_err().errno(), errno::EINVAL);
}
