"""TIME REGION HOST KEY_ID SECRET [SESSION_TOKEN]: prints AWS's own token for MSK, then its signed URL for HOST."""

import sys

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import CredentialProvider, Credentials
from freezegun import freeze_time

time, region, host, *keys = sys.argv[1:]


class Fixed(CredentialProvider):
    def load(self):
        return Credentials(*keys)


with freeze_time(time):
    print(MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(region, Fixed())[0])
    request = AWSRequest("GET", f"https://{host}/", params={"Action": "kafka-cluster:Connect"})
    SigV4QueryAuth(Credentials(*keys), "kafka-cluster", region, expires=900).add_auth(request)
    print(request.url)
