# The apps to deploy. See docs/reference/config.md, and docs/guides/private-repositories.md for credentials.
apps:
  - name: shop
    repo: https://git.example.com/team/shop.git
    path: deploy
    namespace: shop
    # For a private repository, one of:
    # auth: {tokenFile: /etc/gitsync/secrets/git-token}
    # auth: {sshKeyFile: /etc/gitsync/secrets/ssh-key, knownHostsFile: /etc/gitsync/secrets/known-hosts}
