//! Records on their way in, whatever the pattern.

pub mod dispatch;
pub mod fair_queue;
pub mod receive;
pub mod run;
pub mod sink;
pub mod source;
pub mod take;
