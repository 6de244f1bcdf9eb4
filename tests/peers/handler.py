"""The peer of a cold start: a Lambda handler that makes the calls which its event lists, and does nothing else."""

import http.client
import json
import os

import boto3
import urllib3
from botocore import xform_name

clients = {}
clouds = urllib3.PoolManager()


def handle(event):
    for service, operation, request in event["aws"]:
        if service not in clients:
            clients[service] = boto3.client(service)
        getattr(clients[service], xform_name(operation))(**request)
    for method, url, token, body in event["clouds"]:
        reply = clouds.request(method, url, json=body, headers={"Authorization": f"Bearer {token}"}, retries=False)
        if reply.data.startswith(b"{"):
            reply.json()


runtime = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
while True:
    runtime.request("GET", "/2018-06-01/runtime/invocation/next")
    invocation = runtime.getresponse()
    handle(json.load(invocation))
    request_id = invocation.headers["lambda-runtime-aws-request-id"]
    runtime.request("POST", f"/2018-06-01/runtime/invocation/{request_id}/response", b"{}")
    runtime.getresponse().read()
