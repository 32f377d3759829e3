resource "proxmox_acme_certificate" "pve2" {
  node_name = "pve2"
  account   = "default"

  domains = [
    { domain = "pve2.example.com", plugin = "cloudflare" },
  ]
}
