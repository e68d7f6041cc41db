apiVersion: v1
kind: Config
current-context: test
contexts:
  - {name: test, context: {cluster: test, user: USER}}
clusters:
  - {name: test, cluster: {server: "https://10.244.0.1:6443", certificate-authority: /run/cluster/ca.crt}}
users:
  - name: USER
    user:
      client-certificate: /run/cluster/USER.crt
      client-key: /run/cluster/USER.key
