//! The services whose SDK crates take gigabytes to build. Their few calls are signed here.

use reqwest::RequestBuilder;
use roxmltree::{Document, Node};

use super::{Account, sigv4::UnsignedRequest};
use crate::{Error, Result, Tags};

const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";
const PAGE_LIMIT: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum Service {
    CloudFormation,
    Ec2,
    Iam,
}

pub(super) fn elements<'a>(within: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    within.descendants().filter(move |node| node.tag_name().name() == name)
}

/// The items of the first list of that name.
pub(super) fn items<'a>(within: Node<'a, 'a>, list: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    elements(within, list).take(1).flat_map(|list| list.children()).filter(Node::is_element)
}

/// Of a child, or else of the first element further down.
pub(super) fn text(within: Node, name: &str) -> String {
    let found = within.children().chain(within.descendants()).find(|node| node.tag_name().name() == name);
    found.and_then(|node| node.text()).unwrap_or_default().into()
}

pub(super) fn tags(within: Node) -> Tags {
    items(within, "Tags").map(|tag| (text(tag, "Key"), text(tag, "Value"))).collect()
}

pub(super) fn tag_fields(tags: &Tags) -> impl Iterator<Item = (String, &str)> {
    let fields =
        tags.iter().zip(1..).flat_map(|((key, value), number)| [(number, "Key", key), (number, "Value", value)]);
    fields.map(|(number, part, text)| (format!("Tags.member.{number}.{part}"), text.as_str()))
}

impl Account {
    /// A signed POST to `host` of the partition's domain.
    pub(super) async fn signed(
        &self,
        service: &str,
        (host, region): (&str, &str),
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<impl Fn() -> RequestBuilder + use<>> {
        let url = self.endpoint.clone().unwrap_or_else(|| format!("https://{host}.{}/", self.partition().domain));
        let unsigned = UnsignedRequest { service, region, method: "POST", url: &url, headers, body: &body };
        let signature = unsigned.sign(self.credentials.current().await?, Default::default())?;
        let headers =
            signature.headers().chain(headers.iter().copied()).map(|(name, value)| (name.to_owned(), value.to_owned()));
        let (http, headers) = (crate::http::client()?, Vec::from_iter(headers));
        Ok(move || {
            headers
                .iter()
                .fold(http.post(&url), |request, (name, value)| request.header(name, value))
                .body(body.clone())
        })
    }

    pub(super) async fn call<T>(
        &self,
        service: Service,
        action: &str,
        fields: &[(&str, &str)],
        read: impl FnOnce(Node) -> T,
    ) -> Result<T> {
        let (name, version) = match service {
            Service::CloudFormation => ("cloudformation", "2010-05-15"),
            Service::Ec2 => ("ec2", "2016-11-15"),
            Service::Iam => ("iam", "2010-05-08"),
        };
        let regional = format!("{name}.{}", self.region);
        let place = if matches!(service, Service::Iam) { self.partition().iam } else { (&*regional, &*self.region) };
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", version)])
            .extend_pairs(fields)
            .finish();
        let request = self.signed(name, place, &[("content-type", FORM)], body).await?;
        let response = request().send().await.map_err(|error| Error::unavailable(action, &error))?;
        let (status, body) =
            (response.status(), response.text().await.map_err(|error| Error::unavailable(action, &error))?);
        match Document::parse(body.trim_start()) {
            Ok(document) if status.is_success() => Ok(read(document.root())),
            Ok(document) => {
                let [code, message] = ["Code", "Message"].map(|name| text(document.root(), name));
                Err(Error::from_response(action, status.as_u16(), &code, &message))
            }
            Err(_) => Err(Error::from_response(action, status.as_u16(), "", "the answer is not XML")),
        }
    }

    /// What `read` finds on every page.
    pub(super) async fn list<T>(
        &self,
        service: Service,
        action: &str,
        fields: &[(&str, &str)],
        read: impl Fn(Node) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let (asked, given) = match service {
            Service::CloudFormation => ("NextToken", "NextToken"),
            Service::Ec2 => ("NextToken", "nextToken"),
            Service::Iam => ("Marker", "Marker"),
        };
        let (mut all, mut token) = (Vec::new(), String::new());
        for _ in 0..PAGE_LIMIT {
            let fields = [fields, &[(asked, token.as_str())][..usize::from(!token.is_empty())]].concat();
            let (found, next) = self.call(service, action, &fields, |page| (read(page), text(page, given))).await?;
            all.extend(found);
            if next.is_empty() {
                return Ok(all);
            }
            token = next;
        }
        Err(Error::malformed(action, "last page"))
    }
}
