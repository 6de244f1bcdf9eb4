//! Which stored resources a command is about.

use anyhow::{Result, anyhow, bail};
use fleetward_shared::model::{Kind, Name, Record, ResourceId, Selector};
use fleetward_shared::{Context, Error, records};

use crate::exit::Usage;
use crate::manifests::parse_kind;

/// Resources as named on the command line.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// KIND/NAME, a whole KIND, or a NAME of any kind; kinds in any letter case
    #[arg(value_name = "KIND[/NAME]")]
    pub targets: Vec<Target>,

    /// Only resources with these labels: key=value, key!=value, key or !key, joined by commas
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub selector: Option<Selector>,
}

/// One word of a selection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// One resource.
    One(ResourceId),
    /// Every resource of a kind.
    Kind(Kind),
    /// Every resource of a name.
    Name(Name),
}

impl std::str::FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some((kind, name)) => Ok(Self::One(ResourceId { kind: parse_kind(kind)?, name: name.parse()? })),
            None => parse_kind(text).map(Self::Kind).or_else(|_| text.parse().map(Self::Name)),
        }
    }
}

impl Target {
    fn matches(&self, id: &ResourceId) -> bool {
        match self {
            Self::One(one) => one == id,
            Self::Kind(kind) => *kind == id.kind,
            Self::Name(name) => *name == id.name,
        }
    }

    async fn records(&self, context: &Context) -> Result<Vec<Record>> {
        let ids = match self {
            Self::Kind(kind) => return list(context, &[*kind]).await,
            Self::One(id) => vec![id.clone()],
            Self::Name(name) => Kind::ALL.iter().map(|kind| ResourceId { kind: *kind, name: name.clone() }).collect(),
        };
        let found = records::get_each(context, &ids).await?.into_iter().filter_map(Result::transpose);
        let found: Vec<_> = found.map(|stored| stored.map(|stored| stored.value)).collect::<Result<_, _>>()?;
        match self {
            Self::One(id) if found.is_empty() => Err(Error::NotFound(id.clone()).into()),
            Self::Name(name) if found.is_empty() => {
                Err(anyhow!("no resource is named {name}, and {}", parse_kind(name).err().unwrap_or_default()))
            }
            _ => Ok(found),
        }
    }
}

async fn list(context: &Context, kinds: &[Kind]) -> Result<Vec<Record>> {
    Ok(records::list(context, kinds).await?.into_iter().map(|stored| stored.value).collect())
}

impl Selection {
    /// The targets, with `KIND NAME...` read as kubectl reads it.
    pub fn targets(&self) -> Vec<Target> {
        let of_kind = |kind: Kind, target: &Target| match target {
            Target::Name(name) => Some(Target::One(ResourceId { kind, name: name.clone() })),
            _ => None,
        };
        let paired = match self.targets.as_slice() {
            [Target::Kind(kind), names @ ..] if !names.is_empty() => {
                names.iter().map(|it| of_kind(*kind, it)).collect()
            }
            _ => None,
        };
        paired.unwrap_or_else(|| self.targets.clone())
    }

    /// Whether it says nothing, and so takes in everything.
    pub fn is_everything(&self) -> bool {
        self.targets.is_empty() && self.selector.is_none()
    }

    /// A test of whether a resource is among the targets, labels aside.
    pub fn matcher(&self) -> impl Fn(&ResourceId) -> bool + use<> {
        let targets = self.targets();
        move |id| targets.is_empty() || targets.iter().any(|target| target.matches(id))
    }

    /// The records, by kind and name. An error if something named does not exist.
    pub async fn records(&self, context: &Context) -> Result<Vec<Record>> {
        let mut found = if self.targets.is_empty() { list(context, Kind::ALL).await? } else { Vec::new() };
        for target in self.targets() {
            found.append(&mut target.records(context).await?);
        }
        found.retain(|record| self.selector.as_ref().is_none_or(|selector| selector.matches(&record.labels)));
        found.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        Ok(found)
    }

    /// The records of a selection that must say something, and match something.
    pub async fn some_records(&self, context: &Context) -> Result<Vec<Record>> {
        if self.is_everything() {
            bail!(Usage("say which resources: KIND/NAME, a whole KIND, or -l LABELS".into()));
        }
        match self.records(context).await? {
            found if found.is_empty() => bail!("no resource matches; `fleetward get` lists what exists"),
            found => Ok(found),
        }
    }

    /// What a command that operates on workers' turns is about. Of a name or a label that several kinds share, only
    /// those that take turns are meant.
    pub async fn operable(&self, context: &Context) -> Result<Vec<ResourceId>> {
        let (mut found, targets) = (self.some_records(context).await?, self.targets());
        if found.iter().any(Record::takes_turns) {
            found.retain(|record| record.takes_turns() || targets.contains(&Target::One(record.id.clone())));
        }
        Ok(found.into_iter().map(|record| record.id).collect())
    }
}
