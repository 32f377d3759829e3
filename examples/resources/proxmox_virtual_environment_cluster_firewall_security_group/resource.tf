resource "proxmox_virtual_environment_cluster_firewall_security_group" "web" {
  name    = "web"
  comment = "HTTP and HTTPS"

  rule {
    type   = "in"
    action = "ACCEPT"
    proto  = "tcp"
    dport  = "80,443"
  }
}
