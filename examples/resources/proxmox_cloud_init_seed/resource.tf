# Attach it with `cdrom { file_id = proxmox_cloud_init_seed.web.id }`.
resource "proxmox_cloud_init_seed" "web" {
  node_name    = "pve1"
  datastore_id = "local"
  file_name    = "web-seed.iso"

  user_data = <<-END
    #cloud-config
    hostname: web
    packages: [qemu-guest-agent]
  END

  network_config = yamlencode({
    version   = 2
    ethernets = { all = { match = { name = "e*" }, dhcp4 = true } }
  })
}
