//! The C enums that options are numbered in. The build script compiles this file too.

/// One pair of C setter and getter, with its enum of option numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Context,
    Common,
    Router,
    Dealer,
    Pub,
    Sub,
    Stream,
}

impl Family {
    pub const fn c_type(self) -> &'static str {
        self.c_names().0
    }

    pub const fn c_prefix(self) -> &'static str {
        self.c_names().1
    }

    const fn c_names(self) -> (&'static str, &'static str) {
        match self {
            Self::Context => ("zlink_ctx_option_t", "ZLINK_"),
            Self::Common => ("zlink_option_t", "ZLINK_OPT_"),
            Self::Router => ("zlink_router_option_t", "ZLINK_ROUTER_OPT_"),
            Self::Dealer => ("zlink_dealer_option_t", "ZLINK_DEALER_OPT_"),
            Self::Pub => ("zlink_pub_option_t", "ZLINK_PUB_OPT_"),
            Self::Sub => ("zlink_sub_option_t", "ZLINK_SUB_OPT_"),
            Self::Stream => ("zlink_stream_option_t", "ZLINK_STREAM_OPT_"),
        }
    }
}
