//! A context: its options, its reactor thread, and the end of both.

use std::sync::Arc;
use std::thread::{self, JoinHandle, ThreadId};

use parking_lot::Mutex;

use crate::error;
use crate::error::{Error, Result};
use crate::link::{Commons, Ledger, Usage};
use crate::options::{ContextOpt, ContextOptions, Options, SocketType, Value};
use crate::runtime::Reactor;
use crate::runtime::budget::{self, Census, Plan};
use crate::socket::{Home, Socket};
use crate::sys::memory::Memory;

pub struct Context {
    ledger: Arc<Mutex<Ledger>>,
    run: Mutex<Run>,
}

/// The thread starts with the first need of it, so that the options which shape it can be set.
#[derive(Default)]
struct Run {
    home: Option<Arc<Home>>,
    thread: Option<JoinHandle<()>>,
    /// It outlasts `thread`, which the first termination takes.
    thread_id: Option<ThreadId>,
    shut_down: bool,
}

/// The latest plan of byte limits, and the use that is being made of them.
pub struct BudgetReport {
    pub options: ContextOptions,
    pub generation: u64,
    pub epoch: u64,
    pub plan: Plan,
    pub census: Census,
    pub usage: Usage,
    pub peak_bytes: u64,
    pub peak_completion_bytes: u64,
}

impl Context {
    pub fn new() -> Result<Arc<Self>> {
        let ledger = Ledger::new(ContextOptions::default(), Memory::detect());
        Ok(Arc::new(Self { ledger: Arc::new(Mutex::new(ledger)), run: Mutex::default() }))
    }

    /// The sockets' home, if there is one yet. It fails after shutdown.
    fn home(&self) -> Result<Option<Arc<Home>>> {
        let run = self.run.lock();
        Self::check_running(&run).map(|()| run.home.clone())
    }

    fn check_running(run: &Run) -> Result<()> {
        if run.shut_down { Err(error!(ETERM, "the context has been shut down")) } else { Ok(()) }
    }

    fn start(&self) -> Result<Arc<Home>> {
        let mut run = self.run.lock();
        Self::check_running(&run)?;
        if let Some(home) = &run.home {
            return Ok(Arc::clone(home));
        }
        let failed = |error| Error::from(error).during("cannot start the context's thread");
        let options = self.ledger.lock().options.clone();
        let (reactor, thread) = Reactor::new().map_err(failed)?;
        let commons = Commons::new(reactor, Arc::clone(&self.ledger));
        let home = Arc::new(Home::new(commons, options.max_sockets as usize));
        let thread = thread.spawn(&options, Arc::clone(&home)).map_err(failed)?;
        (run.thread_id, run.thread) = (Some(thread.thread().id()), Some(thread));
        Ok(Arc::clone(run.home.insert(home)))
    }

    pub fn socket(&self, socket_type: SocketType) -> Result<Socket> {
        let mut options = Options::new(socket_type);
        if !self.ledger.lock().options.blocky {
            options.linger = 0;
        }
        self.start()?.open(options)
    }

    pub fn set(&self, opt: ContextOpt, bytes: &[u8]) -> Result<()> {
        use ContextOpt::*;
        let mut ledger = self.ledger.lock();
        let mut options = ledger.options.clone();
        options.set(opt, bytes)?;
        budget::check_options(&options, ledger.memory)?;
        let debounced = options.auto_hwm_recalc_debounce_ms > 0;
        ledger.options = options;
        drop(ledger);
        let plans = matches!(
            opt,
            AutoHwmEnable | AutoHwmProfile | AutoHwmMemoryLimitBytes | AutoHwmCoreBudgetBytes
        );
        // After shutdown the option is only stored.
        if plans && !debounced {
            self.replan();
        } else if plans && let Ok(home) = self.start() {
            home.commons.plan_later(&mut self.ledger.lock());
        }
        Ok(())
    }

    pub fn get(&self, opt: ContextOpt) -> Result<Value> {
        self.ledger.lock().options.get(opt)
    }

    pub fn replan(&self) {
        let home = self.run.lock().home.clone();
        match home {
            Some(home) => home.replan(),
            None => self.ledger.lock().replan(),
        }
    }

    pub fn budget_report(&self) -> Result<BudgetReport> {
        let usage = self.home()?.map(|home| home.usage()).unwrap_or_default();
        let ledger = self.ledger.lock();
        Ok(BudgetReport {
            options: ledger.options.clone(),
            generation: ledger.generation,
            epoch: ledger.epoch,
            plan: ledger.plan,
            census: ledger.census,
            usage,
            peak_bytes: ledger.peak_bytes,
            peak_completion_bytes: ledger.peak_completion_bytes,
        })
    }

    pub fn reset_metrics(&self) -> Result<()> {
        let home = self.home()?;
        let mut ledger = self.ledger.lock();
        (ledger.epoch, ledger.peak_bytes, ledger.peak_completion_bytes) = (ledger.epoch + 1, 0, 0);
        drop(ledger);
        if let Some(home) = home {
            home.reset_metrics();
            home.usage();
        }
        Ok(())
    }

    /// Fails every call on the context's sockets from now on, those that are waiting too.
    pub fn shutdown(&self) {
        let mut run = self.run.lock();
        run.shut_down = true;
        let home = run.home.clone();
        drop(run);
        home.into_iter().for_each(|home| home.shut_down());
    }

    /// Shuts down, then waits for every socket to be closed and every linger to end.
    /// A free function that this would have to wait for gets `EDEADLK` after the shutdown.
    pub fn terminate(&self) -> Result<()> {
        self.shutdown();
        let Some(home) = self.run.lock().home.clone() else { return Ok(()) };
        if Socket::is_thread_mid_call() || self.run.lock().thread_id == Some(thread::current().id())
        {
            return Err(error!(
                EDEADLK,
                "the context is shut down, but cannot be terminated from this callback"
            ));
        }
        home.wait_until_empty();
        home.commons.reactor.stop();
        let thread = self.run.lock().thread.take();
        thread.into_iter().for_each(|thread| _ = thread.join());
        Ok(())
    }
}
