//! Giving out names: who may take one, and whether stored SQL can trust what has taken it.

use tailrace_engine::catalog::Origin;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::catalog::{Kind, Name, NewObject, OnExisting, Privilege, Securable};

use crate::desk::Desk;
use crate::information;
use crate::object::{Body, Naming, Object, Space};

const MAX_NAME_CHARACTERS: usize = 255;

/// Leave to make an object.
pub(crate) struct Admission {
    /// In full.
    pub(crate) name: Name,
    pub(crate) owner: String,
    naming: Naming,
    /// What it replaces, whose grants it keeps.
    old: Option<Object>,
}

impl Desk<'_> {
    /// Fails unless the asker may give this name to an object of this kind. It gives the name in full.
    pub(crate) fn take_name(&self, kind: Kind, name: &Name) -> Result<(Name, Naming)> {
        let name = self.qualify(kind, name)?;
        check_name(kind, name.last())?;
        let parent = self.parent(kind, &name)?.map_or_else(|| self.securable(&Securable::Metastore), Ok)?;
        match Space::of(kind) {
            Space::Schema => self.require(&parent, Privilege::CreateSchema),
            Space::Relation => self.require(&parent, Privilege::CreateTable),
            Space::Function => self.require(&parent, Privilege::CreateFunction),
            Space::Catalog => self.require(&parent, Privilege::CreateCatalog),
            Space::Principal | Space::Securable => self.require_admin("add users and groups"),
        }?;
        let by = (!self.manages(&parent)?).then(|| self.caller.authority().to_owned());
        Ok((name, Naming { by, at: None }))
    }

    /// `None` if `CREATE` is to do nothing.
    pub(crate) fn admit(&self, kind: Kind, new: &NewObject) -> Result<Option<Admission>> {
        let old = match (self.find(kind, &new.name)?, new.on_existing) {
            (None, _) => None,
            (Some(_), OnExisting::Keep) => return Ok(None),
            (Some(old), OnExisting::Fail) => return Err(already_exists(&old)),
            (Some(old), OnExisting::Replace) => {
                self.require_manage(&old)?;
                Some(old.of_kind(kind)?)
            }
        };
        let (name, naming) = self.take_name(kind, &new.name)?;
        Ok(Some(Admission { name, naming, owner: self.author(old.as_ref()), old }))
    }

    /// What `CREATE` is to save, or `None` if it is to do nothing.
    pub(crate) fn draft(&self, kind: Kind, new: &NewObject, body: Body) -> Result<Option<Object>> {
        Ok(self.admit(kind, new)?.map(|Admission { name, owner, naming, old }| Object {
            id: old.as_ref().and_then(|old| old.id),
            created_micros: old.as_ref().map_or_else(|| self.caller.now_micros(), |old| old.created_micros),
            naming: old.map_or(naming, |old| old.naming),
            defined_at: None,
            comment: new.comment.clone(),
            properties: new.properties.clone(),
            name,
            owner,
            body,
        }))
    }

    /// The owner of what the asker defines in the place of `old`. They may not have their SQL run with another's rights.
    pub(crate) fn author(&self, old: Option<&Object>) -> String {
        let kept =
            old.filter(|old| self.is_admin() || self.principals.contains(&old.owner) || old.table().is_ok());
        kept.map_or(self.caller.authority(), |old| &old.owner).to_owned()
    }

    /// Fails if the stored SQL that is being resolved has found a stranger's namesake of what it was written over. That
    /// could be handed a masked value, or decide which rows a filter shows.
    pub(crate) fn check_no_namesake(&self, found: &Object) -> Result<()> {
        let Some(origin) = self.caller.origin().filter(|origin| origin.defined_at.is_some()) else {
            return Ok(());
        };
        for newer in self.lineage(found)?.iter().filter(|it| it.naming.at > origin.defined_at) {
            let Some(namer) = &newer.naming.by else { continue };
            if !self.is_managed_by(namer, origin)? {
                return Err(Error::new(
                    ErrorKind::PermissionDenied,
                    format!(
                        "`{namer}` has put {newer} in the place of the one that this was written over; \
                         if that is right, `{}` can accept it with CREATE OR REPLACE of {} {}",
                        origin.owner, origin.kind, origin.name
                    ),
                ));
            }
        }
        Ok(())
    }

    fn is_managed_by(&self, user: &str, origin: &Origin) -> Result<bool> {
        let is_known = self.database.find(Space::Principal, &[user.to_owned()])?.is_some();
        match self.database.find(Space::of(origin.kind), origin.name.parts())? {
            Some(object) if is_known => Self::of(user, self.database, self.caller)?.manages(&object),
            _ => Ok(false),
        }
    }
}

pub(crate) fn already_exists(old: &Object) -> Error {
    let remedy = match old.table_type() {
        "EXTERNAL" => {
            "to declare it otherwise, drop it first, which leaves its files, or use CREATE TEMPORARY VIEW ... USING"
        }
        _ => "drop it first, or add IF NOT EXISTS",
    };
    Error::new(ErrorKind::AlreadyExists, format!("{old} already exists; {remedy}"))
}

fn check_name(kind: Kind, name: &str) -> Result<()> {
    let forbidden = if Space::of(kind) == Space::Principal { "" } else { "./ " };
    let problem = if name.is_empty() || name.chars().count() > MAX_NAME_CHARACTERS {
        format!("a name has from 1 to {MAX_NAME_CHARACTERS} characters")
    } else if name.contains(|it: char| it.is_control() || forbidden.contains(it)) {
        "it holds a dot, a slash, a space or a control character".to_owned()
    } else if information::is_reserved(kind, name) {
        "that name has a meaning of its own".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "a {kind} cannot be called {:?}: {problem}",
        tailrace_sql::display::shortened(name, 60)
    )))
}
