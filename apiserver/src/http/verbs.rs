//! From an authorized request to the registry, and from its result to a response.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode, header::USER_AGENT};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusDetails};

use super::{
    Server,
    format::Format,
    media,
    options::{self, DeleteRequest, ListOptions, WatchOptions, WriteOptions},
    request::RequestInfo,
    response::{self, Response},
    watch,
};
use crate::{
    auth::User,
    document::{BODY_LIMIT, Document},
    error::ApiError,
    object::Subresource,
    registry::{DeleteResult, ListResult, Patch, Resource, WriteResult},
    write::{Caller, FieldValidation, WriteRequest},
};

const APPLY: &str = "application/apply-patch+yaml";
const MERGE: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";

/// What the audit log cannot tell from the URL.
#[derive(Clone)]
pub(super) struct AuditInfo {
    pub(super) created: Option<String>,
    pub(super) dry_run: bool,
}

impl Server {
    pub(super) async fn dispatch(
        &self,
        user: Arc<User>,
        info: &RequestInfo,
        request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let (access, api) = (&info.access, &self.registry.api);
        let served = access.group == api.group && access.version == api.version && !info.unroutable;
        let resource =
            self.registry.resource(&access.resource).filter(|_| served).ok_or_else(ApiError::no_such_path)?;
        if let Some((name, handler)) = resource.web_socket.get()
            && *name == access.subresource
            && !info.is_write()
        {
            return Box::pin(self.open_web_socket((resource.clone(), handler.clone()), user, access, request)).await;
        }
        let subresource = match (access.subresource.as_str(), access.namespace.is_empty() && info.single) {
            ("", false) => Subresource::None,
            ("status", false) => Subresource::Status,
            _ => return Err(ApiError::no_such_path()),
        };
        let (head, body) = request.into_parts();
        let verb = access.verb.as_str();
        let format = Format::negotiate(&head.headers, &info.query, matches!(verb, "list" | "deletecollection"))?;
        let call = Call { resource, info, headers: &head.headers, user, subresource, format };
        match (verb, info.single, subresource) {
            ("get", ..) => call.get().await,
            ("list", ..) => Ok(call.list_response(call.list().await?)),
            ("watch", _, Subresource::None) => {
                watch::serve(
                    resource.clone(),
                    format,
                    WatchOptions::parse(info)?,
                    self.stopping.clone(),
                    self.last_event.clone(),
                )
                .await
            }
            _ if access.namespace.is_empty() => Err(ApiError::method_not_allowed()),
            // Boxed, because these futures are large and would weigh on every read.
            ("create", false, _) => Box::pin(call.create(read_body(body).await?)).await,
            ("update", true, _) => Box::pin(call.update(read_body(body).await?)).await,
            ("patch", true, _) => Box::pin(call.patch(read_body(body).await?)).await,
            ("delete" | "deletecollection", _, Subresource::None) => {
                Box::pin(call.delete(read_body(body).await?)).await
            }
            _ => Err(ApiError::method_not_allowed()),
        }
    }
}

async fn read_body(body: Incoming) -> Result<Bytes, ApiError> {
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
    info: &'a RequestInfo,
    headers: &'a HeaderMap,
    user: Arc<User>,
    subresource: Subresource,
    format: Format,
}

impl Call<'_> {
    fn name(&self) -> &str {
        &self.info.access.name
    }

    async fn get(&self) -> Result<Response, ApiError> {
        let version_match = options::get_version_match(&self.info.query)?;
        let object = self.resource.get(&self.info.access.namespace, self.name(), version_match).await?;
        Ok(response::object(StatusCode::OK, self.resource, self.format, &object))
    }

    async fn list(&self) -> Result<ListResult, ApiError> {
        let ListOptions { selection, version_match, limit, continue_token } = ListOptions::parse(self.info)?;
        self.resource.list(&selection, version_match, limit, continue_token).await
    }

    fn list_response(&self, list: ListResult) -> Response {
        response::list(self.resource.clone(), self.format, list, media::accepts_gzip(self.headers))
    }

    async fn create(&self, body: Bytes) -> Result<Response, ApiError> {
        let (document, request) = (self.document(&body)?, self.parse_write_request("CreateOptions", false)?);
        let created = self.resource.create(&request, document).await;
        let name = created.as_ref().ok().map(|(name, _)| name.clone());
        Ok(finish(&request, name, created.map(|(_, object)| self.written(WriteResult::Created(object)))))
    }

    async fn update(&self, body: Bytes) -> Result<Response, ApiError> {
        let (document, request) = (self.document(&body)?, self.parse_write_request("UpdateOptions", false)?);
        let written = self.resource.update(&request, self.name(), document).await;
        Ok(finish(&request, None, written.map(|written| self.written(written))))
    }

    async fn patch(&self, body: Bytes) -> Result<Response, ApiError> {
        let content_type = media::content_type(self.headers);
        let force = self.info.query.flag("force") == Some(true);
        let patch = match content_type.as_str() {
            APPLY => Document::from_yaml(&body).map(|configuration| Patch::Apply { configuration, force }),
            MERGE => Document::from_json(&body).map(Patch::Merge),
            JSON_PATCH => Document::from_json(&body).map(Patch::Json),
            _ => return Err(ApiError::unsupported_media_type(&[JSON_PATCH, MERGE, APPLY].join(", "))),
        };
        let request = self.parse_write_request("PatchOptions", content_type == APPLY)?;
        let patch = patch.map_err(|why| ApiError::bad_request(format!("error decoding patch: {why}")))?;
        let after = self.info.query.all("plan").next();
        if after.is_some() && (!request.dry_run || self.subresource != Subresource::None) {
            return Err(ApiError::bad_request("plan needs dryRun=All, on the object itself"));
        }
        let request = WriteRequest { is_plan: after.is_some(), ..request };
        let written = self.resource.patch(&request, self.name(), patch).await;
        if let (Some(after), Ok(WriteResult::Created(object) | WriteResult::Updated(object))) = (after, &written) {
            let plan = self.resource.plan(&request, object, after).await;
            return Ok(finish(&request, None, plan.map(|plan| response::json(StatusCode::OK, &plan))));
        }
        Ok(finish(&request, None, written.map(|written| self.written(written))))
    }

    async fn delete(&self, body: Bytes) -> Result<Response, ApiError> {
        let body = (!body.is_empty()).then(|| self.document(&body)).transpose()?;
        let DeleteRequest { delete_options, dry_run, wants_accepted } = DeleteRequest::parse(&self.info.query, body)?;
        let request = self.write_request(WriteOptions {
            manager: String::new(),
            dry_run,
            field_validation: FieldValidation::Ignore,
        });
        if !self.info.single {
            let list = self.list().await?;
            let deleted = self.resource.delete_listed(&request, &list, &delete_options).await;
            return Ok(finish(&request, None, deleted.map(|()| self.list_response(list))));
        }
        let respond = |deleted| match deleted {
            DeleteResult::Finalizing(object) => response::object(
                if wants_accepted { StatusCode::ACCEPTED } else { StatusCode::OK },
                self.resource,
                self.format,
                &object,
            ),
            DeleteResult::Gone { uid } => {
                let details = StatusDetails { uid: Some(uid), ..self.resource.object_id(self.name()).details() };
                response::json(
                    StatusCode::OK,
                    &Status { status: Some("Success".into()), details: Some(details), ..Status::default() },
                )
            }
        };
        Ok(finish(&request, None, self.resource.delete(&request, self.name(), &delete_options).await.map(respond)))
    }

    fn document(&self, body: &[u8]) -> Result<Document, ApiError> {
        let document = match media::content_type(self.headers).as_str() {
            "" | "application/json" => Document::from_json(body),
            "application/yaml" => Document::from_yaml(body),
            _ => return Err(ApiError::unsupported_media_type("application/json, application/yaml")),
        };
        document.map_err(|why| self.resource.decode_error(&why))
    }

    fn parse_write_request(&self, options_kind: &str, is_apply: bool) -> Result<WriteRequest, ApiError> {
        let user_agent = self.headers.get(USER_AGENT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        WriteOptions::parse(options_kind, &self.info.query, user_agent, is_apply)
            .map(|options| self.write_request(options))
    }

    fn write_request(&self, WriteOptions { manager, dry_run, field_validation }: WriteOptions) -> WriteRequest {
        let (caller, namespace) = (Caller::User(self.user.clone()), self.info.access.namespace.clone());
        WriteRequest {
            caller,
            namespace,
            subresource: self.subresource,
            manager,
            dry_run,
            is_plan: false,
            field_validation,
            warnings: Default::default(),
        }
    }

    fn written(&self, written: WriteResult) -> Response {
        match written {
            WriteResult::Created(object) => response::object(StatusCode::CREATED, self.resource, self.format, &object),
            WriteResult::Updated(object) => response::object(StatusCode::OK, self.resource, self.format, &object),
        }
    }
}

/// Warnings go out with a failure too.
fn finish(request: &WriteRequest, created: Option<String>, outcome: Result<Response, ApiError>) -> Response {
    let mut response = outcome.unwrap_or_else(|error| response::failure(&error));
    response::add_warnings(&mut response, &request.warnings.lock());
    response.extensions_mut().insert(AuditInfo { created, dry_run: request.dry_run });
    response
}
