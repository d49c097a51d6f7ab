snap install aws-cli --classic
