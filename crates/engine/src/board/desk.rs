//! The board as a step has it: a `wave` that asks the broker, and the views as files.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use tokio::sync::Mutex;
use wavelock_core::board::Record;
use wavelock_core::event::Event;
use wavelock_core::mode::Mode;
use wavelock_core::plan::Plan;
use wavelock_core::tuning::CodexSandbox;
use wavelock_core::{AttemptKey, Phase, RelPath, Run};
use wavelock_sandbox::{Access, Mount};

use super::{Author, Board, Order, views};
use crate::attempt::{Attempt, Job};
use crate::broker::{Broker, Desk, PROGRAMS, Reply, Session, plain_response, post, whole};
use crate::contact::Contact;
use crate::journal::{self, Entry};
use crate::refusal::{Refusal, refuse};
use crate::untrusted::Untrusted;
use crate::workshop::Workshop;

const PATH: &str = "/wave/board";

/// Where every step finds the views. A wave's are linked into its state directory too.
const VIEWS: &str = "/run/wave/board";

/// A file among the views, once anything has been posted.
const IN_USE: &str = ".in-use";

/// A view that is being written.
const NEW: &str = ".new";

const MAX_ORDER_BYTES: usize = 256 << 10;
const MAX_WRITES: u32 = 200;

const USAGE: &str = "\
- `wave coord post --kind KIND --summary TEXT [--detail TEXT] [--target AGENT|capability:NAME] [--artifact PATH]`. \
`decision`, `claim`, `evidence` and `handoff` inform. `request` has another agent do something. `blocker` says that you \
cannot finish without its work: end your turn, and you are run again on top of that. `clarification-request` is answered \
by an earlier decision, by the owner of what it names, or by a person: if it stays open, end your turn.
- `wave coord inbox` shows what is for you; read it before you finish. Once you have dealt with an item, close it with \
`wave coord act resolve --id ID --response TEXT`. Nothing closes while a request, blocker or question is open.
- `wave feedback ask --question TEXT [--wait]` asks a person. Use it only for what nobody else can decide, \
or when the answer that you were given does not fit.";

/// A refusal's message and hint.
type Answer = Result<Vec<Record>, (String, String)>;

/// Inside a step: has the broker at `address` serve an order.
pub fn relay(address: &str, order: &Order) -> Result<Vec<Record>> {
    let body = serde_json::to_vec(order)?;
    if body.len() > MAX_ORDER_BYTES {
        return Err(refuse(
            "that is too long for the board",
            "shorten it, and name a file with `--artifact`",
        ));
    }
    let answer = serde_json::from_slice::<Answer>(&post(address, PATH, &body, None)?.1).ok();
    answer
        .context("only a step has a board; a check has none")?
        .map_err(|(message, hint)| refuse(message, hint))
}

/// All that it takes to open a run's board, which most runs never do.
#[derive(Clone)]
struct Key {
    root: PathBuf,
    state: PathBuf,
    run: String,
    plan: Arc<Plan>,
    broker: Arc<Broker>,
}

impl Key {
    fn of(Workshop { repo, run, plan, broker, .. }: &Workshop) -> Self {
        Self {
            root: repo.root.clone(),
            state: repo.common_dir.join("wave"),
            run: run.clone(),
            plan: plan.clone(),
            broker: broker.clone(),
        }
    }

    fn open(&self) -> Result<Board> {
        let (charter, broker) = (self.plan.board.clone(), self.broker.clone());
        let mask = Box::new(move |text: &str| broker.secrets.mask_text(text));
        let name = charter.name(&self.plan.name, &self.run).into();
        Ok(Board { connection: journal::connect(&self.state)?, mask, root: self.root.clone(), name, charter })
    }
}

pub(crate) struct Clerk {
    key: Key,
    author: Author,
    contact: Contact,
    writes: u32,
    board: Option<Board>,
}

impl Clerk {
    pub(crate) fn new(workshop: &Workshop, attempt: &Attempt, contact: &Contact) -> Self {
        let author = Author::Agent {
            id: workshop.plan.board.agent_at(&attempt.at.key),
            run: workshop.run.clone(),
            step: attempt.at.key.clone(),
            is_unattended: workshop.plan.mode == Mode::DarkFactory,
        };
        Self { key: Key::of(workshop), author, contact: contact.clone(), writes: 0, board: None }
    }

    pub(crate) fn answer(&mut self, order: &[u8]) -> Vec<u8> {
        encoded(self.serve(order))
    }

    fn serve(&mut self, order: &[u8]) -> Result<Vec<Record>> {
        let order = serde_json::from_slice(order)?;
        let writes = !matches!(order, Order::Read(_));
        self.writes += u32::from(writes);
        if writes && self.writes > MAX_WRITES {
            let message = format!("an attempt may write to the board {MAX_WRITES} times");
            return Err(refuse(message, "put the rest in a file, or in your final message"));
        }
        let board = self.board.take().map_or_else(|| self.key.open(), Ok)?;
        let records = self.board.insert(board).serve(&self.author, order)?;
        if writes {
            // So that the views hold the post by the time that the command ends.
            self.contact.run()?;
        }
        Ok(records)
    }
}

fn encoded(answer: Result<Vec<Record>>) -> Vec<u8> {
    let answer: Answer = answer.map_err(|error| match error.downcast::<Refusal>() {
        Ok(refusal) => (refusal.message, refusal.hint),
        Err(error) => (format!("{error:#}"), "say it in your final message instead".into()),
    });
    serde_json::to_vec(&answer).unwrap_or_default()
}

/// Has an order answered, by the clerk or by way of the coordinator.
type Serve = Box<dyn FnMut(&[u8]) -> Result<Vec<u8>> + Send>;

/// The lock keeps one request in memory at a time.
struct Counter(Arc<Mutex<Serve>>);

impl Desk for Counter {
    fn prefix(&self) -> &str {
        PATH
    }

    fn serve<'a>(&'a self, session: &'a Arc<Session>, request: Request<Incoming>) -> Reply<'a> {
        let pass_on = async move {
            // An agent that waits for an answer has not stalled.
            session.note_life();
            let mut serve = self.0.clone().lock_owned().await;
            let order = whole(request.into_body(), MAX_ORDER_BYTES).await?;
            tokio::task::spawn_blocking(move || serve(&order)).await?
        };
        Box::pin(async {
            let answer = pass_on.await.unwrap_or_else(|error| encoded(Err(error)));
            plain_response(StatusCode::OK, "application/json", answer)
        })
    }
}

/// Gives an attempt its place at the board.
pub(crate) fn seat(workshop: &Workshop, attempt: &Attempt, contact: Option<&Contact>, session: &mut Session) {
    let serve: Serve = match (contact, workshop.uplink.clone()) {
        (Some(contact), _) => {
            let mut clerk = Clerk::new(workshop, attempt, contact);
            Box::new(move |order| Ok(clerk.answer(order)))
        }
        (None, Some(uplink)) => {
            // The coordinator does not know this machine's secrets.
            let broker = workshop.broker.clone();
            Box::new(move |order| uplink.ask_board(broker.secrets.mask(order).into()))
        }
        (None, None) => return,
    };
    session.supply.desks.push(Box::new(Counter(Arc::new(Mutex::new(serve)))));
    let (charter, dir, program) =
        (&workshop.plan.board, views_dir(workshop), Path::new(PROGRAMS).join("wave"));
    let link = |target: PathBuf| Mount::Link { target, to: program.clone() };
    let mounts = &mut session.supply.mounts;
    mounts.push(Mount::bind(&workshop.program, &program, Access::ReadOnly));
    mounts.push(Mount::bind(&dir, VIEWS, Access::ReadOnly));
    mounts.push(link(program.with_file_name("wave-feedback")));

    let is_read_only = matches!(&attempt.job, Job::Agent(brief)
        if brief.executor.tuning.codex.as_ref().is_some_and(|codex| codex.sandbox == CodexSandbox::ReadOnly));
    let workspace = Some(&*workshop.repo.root).filter(|_| !is_read_only);
    // `npx` ignores `PATH`, but looks for a package's programs in every directory above its own.
    let needs_own =
        charter.has_namesake || charter.state_dir.is_some() && !workshop.host.sandbox.has_mounts();
    for packages in [Path::new("/")].into_iter().chain(workspace.filter(|_| needs_own)) {
        mounts.extend(
            ["wave", "wave-feedback"].map(|name| link(packages.join("node_modules/.bin").join(name))),
        );
    }
    if let Some((root, state)) = workspace.zip(charter.state_dir.as_ref()) {
        // Unless files flow there, nothing in it is kept, and it is much cheaper to make in memory.
        let mut flowing = attempt.setting.files.keys().chain(&attempt.subjects);
        if workshop.host.sandbox.has_mounts()
            && charter.owned_state.is_empty()
            && !flowing.any(|path| path.below(state).is_some())
            && attempt.artifact_paths().iter().all(|path| path.below(state).is_none())
        {
            mounts.push(Mount::Private(root.join(state)));
        }
        let places = views::places(charter).into_iter().filter_map(|name| RelPath::new(&name).ok());
        let is_free = |name: &RelPath| {
            let place = state.join(name);
            charter.owned_state.iter().all(|owned| owned.below(&place).or(place.below(owned)).is_none())
        };
        let links =
            places.filter(is_free).map(|name| (root.join(state).join(&name), Path::new(VIEWS).join(name)));
        mounts.extend(links.map(|(target, to)| Mount::Link { target, to }));
        mounts.push(Mount::file(root.join(state).join(".gitignore"), "*\n"));
    }
}

/// What an agent's prompt gains from the board.
pub(crate) fn news(workshop: &Workshop, at: &AttemptKey) -> Result<String> {
    let (charter, is_in_use) = (&workshop.plan.board, views_dir(workshop).join(IN_USE).exists());
    let agent = charter.agent_at(&at.key);
    let inbox = if is_in_use { Key::of(workshop).open()?.briefing(&agent)? } else { String::new() };
    if inbox.is_empty() && !charter.is_announced {
        return Ok(inbox);
    }
    let place = charter.state_dir.as_ref().map_or(VIEWS, RelPath::as_str);
    let (others, files) = (views::roster(charter, &agent), views::guide(charter, &agent));
    Ok(format!("\n## The board\n\n{USAGE}\n- Under `{place}/` these stay current: {files}.\n{others}{inbox}"))
}

pub(crate) fn views_dir(workshop: &Workshop) -> PathBuf {
    workshop.scratch.path().join("board")
}

/// The views by name, for a worker.
pub(crate) fn read_views(workshop: &Workshop) -> Result<BTreeMap<String, String>> {
    let dir = views_dir(workshop);
    let names = Untrusted::new(&dir).files_under("".as_ref())?.into_iter();
    let names = names.filter_map(|(path, _)| path.to_str().filter(|name| *name != NEW).map(String::from));
    names.map(|name| Ok((name.clone(), fs_err::read_to_string(dir.join(name))?))).collect()
}

pub(crate) fn write_views(dir: &Path, views: &BTreeMap<String, String>) -> Result<()> {
    fs_err::create_dir_all(dir)?;
    for (name, content) in views {
        let (file, new) = (dir.join(RelPath::new(name)?), dir.join(NEW));
        if !file.exists() {
            fs_err::create_dir_all(file.parent().unwrap_or(dir))?;
        }
        // A step never reads half a file.
        fs_err::write(&new, content)?;
        fs_err::rename(new, file)?;
    }
    Ok(())
}

/// Keeps the views that steps read up to date.
pub(crate) struct Display {
    key: Key,
    dir: PathBuf,
    board: Option<Board>,
    shown: HashMap<String, String>,
}

impl Display {
    pub(crate) fn new(workshop: &Workshop) -> Result<Self> {
        let dir = views_dir(workshop);
        fs_err::create_dir_all(&dir)?;
        Ok(Self { key: Key::of(workshop), dir, board: None, shown: HashMap::new() })
    }

    pub(crate) fn refresh(&mut self, run: &Run, entries: &[Entry]) -> Result<()> {
        let changes = |entry: &Entry| {
            matches!(
                entry.event,
                Event::Posted { .. } | Event::AttemptStarted { .. } | Event::StepEnded { .. }
            )
        };
        let has_reader = || run.steps().any(|node| node.phase == Phase::Working && node.step.is_process());
        if run.posts() == 0 && run.plan().board.state_dir.is_none()
            || !entries.iter().any(changes)
            || !has_reader()
        {
            return Ok(());
        }
        if run.posts() > 0 && self.board.is_none() {
            self.board = Some(self.key.open()?);
            fs_err::write(self.dir.join(IN_USE), "")?;
        }
        let all = views::all(&run.plan().board, self.board.as_ref(), Some(run))?.into_iter();
        let changed: BTreeMap<_, _> =
            all.filter(|(name, content)| self.shown.get(name) != Some(content)).collect();
        write_views(&self.dir, &changed)?;
        self.shown.extend(changed);
        Ok(())
    }
}
