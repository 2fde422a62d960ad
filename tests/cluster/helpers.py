"""Who the API server takes a client to be."""

from gitsync.model.problems import Failure

REVIEW_PATH = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


def user_info(cluster):
    return cluster.request("POST", REVIEW_PATH, body=REVIEW)["status"]["userInfo"]


def user_of(cluster):
    """The user's name, or None where the request fails."""
    try:
        return user_info(cluster)["username"]
    except Failure:
        return None
