//! From an authorized request to the registry, and from its result to a response.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode, header::USER_AGENT};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusDetails};

use super::{
    Server,
    format::Form,
    media,
    options::{self, DeleteRequest, ListOptions, WatchOptions, WriteOptions},
    request::Target,
    response::{self, Response},
    watch,
};
use crate::{
    auth::User,
    document::{BODY_LIMIT, Document},
    error::ApiError,
    object::Part,
    registry::{Deleted, Listing, Patch, Resource, Written},
    write::{Attempt, Caller, FieldValidation},
};

const APPLY: &str = "application/apply-patch+yaml";
const MERGE: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";

/// What the audit log cannot tell from the URL.
#[derive(Clone)]
pub(super) struct Outcome {
    pub(super) created: Option<String>,
    pub(super) dry_run: bool,
}

impl Server {
    pub(super) async fn dispatch(
        &self,
        user: Arc<User>,
        target: &Target,
        request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let (access, api) = (&target.access, &self.registry.api);
        let served = access.group == api.group && access.version == api.version && !target.unroutable;
        let resource =
            self.registry.resource(&access.resource).filter(|_| served).ok_or_else(ApiError::no_such_path)?;
        let part = match (access.subresource.as_str(), access.namespace.is_empty() && target.single) {
            ("", false) => Part::Main,
            ("status", false) => Part::Status,
            _ => return Err(ApiError::no_such_path()),
        };
        let (head, body) = request.into_parts();
        let verb = access.verb.as_str();
        let form = Form::negotiate(&head.headers, &target.query, matches!(verb, "list" | "deletecollection"))?;
        let call = Call { resource, target, headers: &head.headers, user, part, form };
        match (verb, target.single, part) {
            ("get", ..) => call.get().await,
            ("list", ..) => Ok(call.show(call.list().await?)),
            ("watch", _, Part::Main) => {
                watch::serve(
                    resource.clone(),
                    form,
                    WatchOptions::parse(target)?,
                    self.stopping.clone(),
                    self.last_line.clone(),
                )
                .await
            }
            _ if access.namespace.is_empty() => Err(ApiError::method_not_allowed()),
            // Boxed, because these futures are large and would weigh on every read.
            ("create", false, _) => Box::pin(call.create(read(body).await?)).await,
            ("update", true, _) => Box::pin(call.update(read(body).await?)).await,
            ("patch", true, _) => Box::pin(call.patch(read(body).await?)).await,
            ("delete" | "deletecollection", _, Part::Main) => Box::pin(call.delete(read(body).await?)).await,
            _ => Err(ApiError::method_not_allowed()),
        }
    }
}

async fn read(body: Incoming) -> Result<Bytes, ApiError> {
    let too_large = || ApiError::too_large(format!("limit is {BODY_LIMIT}"));
    // A body that is a little too large is read up to the limit first, so that its sender is ready for the answer.
    if body.size_hint().lower() > 2 * BODY_LIMIT as u64 {
        return Err(too_large());
    }
    match Limited::new(body, BODY_LIMIT).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(ApiError::bad_request(format!("cannot read the body: {error}"))),
    }
}

struct Call<'a> {
    resource: &'a Arc<Resource>,
    target: &'a Target,
    headers: &'a HeaderMap,
    user: Arc<User>,
    part: Part,
    form: Form,
}

impl Call<'_> {
    fn name(&self) -> &str {
        &self.target.access.name
    }

    async fn get(&self) -> Result<Response, ApiError> {
        let freshness = options::get_freshness(&self.target.query)?;
        let object = self.resource.get(&self.target.access.namespace, self.name(), freshness).await?;
        Ok(response::object(StatusCode::OK, self.resource, self.form, &object))
    }

    async fn list(&self) -> Result<Listing, ApiError> {
        let ListOptions { selection, freshness, limit, continue_token } = ListOptions::parse(self.target)?;
        self.resource.list(&selection, freshness, limit, continue_token).await
    }

    fn show(&self, listing: Listing) -> Response {
        response::list(self.resource.clone(), self.form, listing, media::accepts_gzip(self.headers))
    }

    async fn create(&self, body: Bytes) -> Result<Response, ApiError> {
        let (document, attempt) = (self.document(&body)?, self.write_attempt("CreateOptions", false)?);
        let created = self.resource.create(&attempt, document).await;
        let name = created.as_ref().ok().map(|(name, _)| name.clone());
        Ok(finish(&attempt, name, created.map(|(_, object)| self.written(Written::Created(object)))))
    }

    async fn update(&self, body: Bytes) -> Result<Response, ApiError> {
        let (document, attempt) = (self.document(&body)?, self.write_attempt("UpdateOptions", false)?);
        let written = self.resource.update(&attempt, self.name(), document).await;
        Ok(finish(&attempt, None, written.map(|written| self.written(written))))
    }

    async fn patch(&self, body: Bytes) -> Result<Response, ApiError> {
        let content_type = media::content_type(self.headers);
        let force = self.target.query.flag("force") == Some(true);
        let patch = match content_type.as_str() {
            APPLY => Document::from_yaml(&body).map(|configuration| Patch::Apply { configuration, force }),
            MERGE => Document::from_json(&body).map(Patch::Merge),
            JSON_PATCH => Document::from_json(&body).map(Patch::Json),
            _ => return Err(ApiError::unsupported_media_type(&[JSON_PATCH, MERGE, APPLY].join(", "))),
        };
        let attempt = self.write_attempt("PatchOptions", content_type == APPLY)?;
        let patch = patch.map_err(|why| ApiError::bad_request(format!("error decoding patch: {why}")))?;
        let after = self.target.query.all("plan").next();
        if after.is_some() && (!attempt.dry_run || self.part != Part::Main) {
            return Err(ApiError::bad_request("plan needs dryRun=All, on the object itself"));
        }
        let attempt = Attempt { is_for_a_plan: after.is_some(), ..attempt };
        let written = self.resource.patch(&attempt, self.name(), patch).await;
        if let (Some(after), Ok(Written::Created(object) | Written::Updated(object))) = (after, &written) {
            let plan = self.resource.plan(&attempt, object, after).await;
            return Ok(finish(&attempt, None, plan.map(|plan| response::json(StatusCode::OK, &plan))));
        }
        Ok(finish(&attempt, None, written.map(|written| self.written(written))))
    }

    async fn delete(&self, body: Bytes) -> Result<Response, ApiError> {
        let body = (!body.is_empty()).then(|| self.document(&body)).transpose()?;
        let DeleteRequest { deletion, dry_run, wants_accepted } = DeleteRequest::parse(&self.target.query, body)?;
        let attempt =
            self.attempt(WriteOptions { manager: String::new(), dry_run, field_validation: FieldValidation::Ignore });
        if !self.target.single {
            let listing = self.list().await?;
            let deleted = self.resource.delete_listed(&attempt, &listing, &deletion).await;
            return Ok(finish(&attempt, None, deleted.map(|()| self.show(listing))));
        }
        let respond = |deleted| match deleted {
            Deleted::Finalizing(object) => response::object(
                if wants_accepted { StatusCode::ACCEPTED } else { StatusCode::OK },
                self.resource,
                self.form,
                &object,
            ),
            Deleted::Gone { uid } => {
                let details = StatusDetails { uid: Some(uid), ..self.resource.subject(self.name()).details() };
                response::json(
                    StatusCode::OK,
                    &Status { status: Some("Success".into()), details: Some(details), ..Status::default() },
                )
            }
        };
        Ok(finish(&attempt, None, self.resource.delete(&attempt, self.name(), &deletion).await.map(respond)))
    }

    fn document(&self, body: &[u8]) -> Result<Document, ApiError> {
        let document = match media::content_type(self.headers).as_str() {
            "" | "application/json" => Document::from_json(body),
            "application/yaml" => Document::from_yaml(body),
            _ => return Err(ApiError::unsupported_media_type("application/json, application/yaml")),
        };
        document.map_err(|why| self.resource.undecodable(&why))
    }

    fn write_attempt(&self, options_kind: &str, is_apply: bool) -> Result<Attempt, ApiError> {
        let user_agent = self.headers.get(USER_AGENT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        WriteOptions::parse(options_kind, &self.target.query, user_agent, is_apply).map(|options| self.attempt(options))
    }

    fn attempt(&self, WriteOptions { manager, dry_run, field_validation }: WriteOptions) -> Attempt {
        let (caller, namespace) = (Caller::User(self.user.clone()), self.target.access.namespace.clone());
        Attempt {
            caller,
            namespace,
            part: self.part,
            manager,
            dry_run,
            is_for_a_plan: false,
            field_validation,
            warnings: Default::default(),
        }
    }

    fn written(&self, written: Written) -> Response {
        match written {
            Written::Created(object) => response::object(StatusCode::CREATED, self.resource, self.form, &object),
            Written::Updated(object) => response::object(StatusCode::OK, self.resource, self.form, &object),
        }
    }
}

/// Warnings go out with a failure too.
fn finish(attempt: &Attempt, created: Option<String>, outcome: Result<Response, ApiError>) -> Response {
    let mut response = outcome.unwrap_or_else(|error| response::failure(&error));
    response::add_warnings(&mut response, &attempt.warnings.lock());
    response.extensions_mut().insert(Outcome { created, dry_run: attempt.dry_run });
    response
}
