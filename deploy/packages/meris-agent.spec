# /var/lib/meris-agent belongs to no package, so that removing this one keeps the tokens.
# The binary comes built and stripped, perhaps for another architecture, so rpm only archives it.
%global __os_install_post %{nil}
%global _build_id_links none

Name: meris-agent
Version: %{agent_version}
Release: 1
Summary: Lends a machine's GPUs to the Meris service
License: MIT
AutoReqProv: no
Requires: glibc >= 2.28, ca-certificates
Requires(post,preun,postun): systemd
Recommends: hwdata

%description
A daemon that pairs with the service, reports each GPU's load, and serves
Prometheus metrics.

%install
cp -a %{staged}/. %{buildroot}
install -D -m 644 -t %{buildroot}/usr/share/zsh/site-functions %{zsh_completions}

%post
systemd-sysusers meris-agent.conf
systemd-tmpfiles --create meris-agent.conf || true
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
if [ "$1" = 1 ]; then occasion=install; else occasion=upgrade; fi
/usr/share/meris-agent/may-start "$occasion" || exit 0
if [ "$occasion" = install ]; then
  systemctl --quiet enable meris-agent.service || true
fi
if [ -d /run/systemd/system ]; then
  if [ "$occasion" = install ]; then action=start; else action=try-restart; fi
  systemctl "$action" meris-agent.service || true
fi

%preun
if [ "$1" = 0 ]; then
  systemctl --quiet disable --now meris-agent.service || true
fi

%postun
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi

%files
%dir /etc/meris-agent
%config(noreplace) /etc/meris-agent/agent.toml
/usr/bin/meris-agent
/usr/lib/sysusers.d/meris-agent.conf
/usr/lib/tmpfiles.d/meris-agent.conf
/usr/share/meris-agent
/usr/share/bash-completion/completions/meris-agent
/usr/share/fish/vendor_completions.d/meris-agent.fish
/usr/share/zsh/site-functions/_meris-agent
%doc /usr/share/man/man1/meris-agent.1.gz
%license /usr/share/doc/meris-agent
/usr/lib/systemd/system/meris-agent*.service
/usr/lib/systemd/user/meris-agent.service
